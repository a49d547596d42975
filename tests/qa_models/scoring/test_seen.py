"""A seen question is still recognised when its context gains or loses a sentence."""

import pytest

from qa_models.data.examples.questions import Answer, Question
from qa_models.scoring.scoring_set import scoring_set
from qa_models.scoring.seen import Seen

FIRST, ANSWERED, LAST = "We run a shop.", "We keep your email.", "Ask Dr. Lee of the U.S. office."
OTHER = "Cookies expire after a year.[citation needed]"


def asked(*sentences, answer="email"):
    return [Question("q", "What is kept?", " ".join(sentences), (Answer(answer, None),))]


@pytest.mark.parametrize(
    ("sentences", "count"),
    [
        ((FIRST, ANSWERED, LAST), 1),
        ((OTHER, FIRST, ANSWERED, LAST), 1),
        ((FIRST, OTHER, ANSWERED, LAST), 1),
        ((FIRST, ANSWERED, LAST, OTHER), 1),
        ((ANSWERED, LAST), 1),
        ((FIRST, ANSWERED), 1),
        ((OTHER, ANSWERED), 0),
        (("Send us an email.",), 0),
    ],
)
def test_a_context_may_differ_by_a_sentence(sentences, count):
    seen = asked(FIRST, ANSWERED, LAST)
    assert scoring_set(asked(*sentences), Seen.of(seen, [])).left_out["trained"] == count
    assert scoring_set(asked(*sentences), Seen.of([], seen)).left_out["chosen"] == count


def test_other_contexts_with_the_same_question_are_scored():
    seen = Seen.of(asked(FIRST, ANSWERED), [])
    assert scoring_set(asked(OTHER, ANSWERED), seen).questions
    assert scoring_set(asked(FIRST, ANSWERED, OTHER, answer="Cookies"), seen).questions


def test_an_older_file_recognises_the_same_context_and_a_gained_sentence():
    seen = Seen.from_json(b'{"trained": "uiNspuS352E=", "chosen": ""}', "seen.json")
    for sentences in ((FIRST, ANSWERED), (FIRST, ANSWERED, OTHER)):
        assert scoring_set(asked(*sentences), seen).left_out["trained"] == 1
