import random
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_models import InputError
from qa_models.data.examples import synthetic
from qa_models.data.examples.duplicates import components, near_copy_pairs
from qa_models.data.examples.questions import Question
from qa_models.dataset import split, split_v1
from qa_models.dataset.config import DataConfig
from qa_models.dataset.partition import partition
from qa_models.scoring.seen import Seen

LATIN = ["".join(random.Random(n).choices("abcdeéfghiklmnoöprstu", k=5)) for n in range(400)]
HAN = [chr(0x4E00 + n) for n in range(400)]
THAI = [a + b + mark for a in "กขคงจชดตทนบป" for b in "มยรลวสหอ" for mark in "ิีุ่"]


def text(seed, words=LATIN, space=" ", length=40):
    return space.join(random.Random(seed).choices(words, k=length)) + "."


def asked(contexts, counts=None, titles=None):
    return [
        Question(f"{n}-{k}", f"question {k}", context, title=titles[n] if titles else "")
        for n, context in enumerate(contexts)
        for k in range(counts[n] if counts else 1)
    ]


def changed(context, *places):
    return "".join("x" if n in places else c for n, c in enumerate(context))


@pytest.mark.parametrize("titles", [1, 2, 3, 7])
@pytest.mark.parametrize("share", [0.1, 0.2])
def test_a_few_titles_do_not_decide_the_share(titles, share):
    questions = asked([text(n) for n in range(60)], [2] * 60, [f"t{n % titles}" for n in range(60)])
    train, held = split.split(questions, share)
    assert len(held) == share * 120
    assert not {q.context for q in train} & {q.context for q in held}


def test_whole_articles_are_held_out_if_any_choice_of_them_comes_close():
    titles = [f"t{n}" for n, size in enumerate([14, 13, 7, 28, 38]) for _ in range(size)]
    _, held = split.split(asked([text(n) for n in range(100)], None, titles), 0.2)
    assert {q.title for q in held} in ({"t1", "t2"}, {"t0", "t2"})
    assert len(held) in (20, 21)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 30), min_size=2, max_size=9), st.floats(0.01, 0.99))
def test_the_share_is_close_or_as_near_as_whole_contexts_allow(counts, share):
    questions = asked([text(n) for n in range(len(counts))], counts)
    train, held = split.split(questions, share)
    sums = {0}
    for count in counts:
        sums |= {total + count for total in sums}
    wanted = share * len(questions)
    least = min(abs(total - wanted) for total in sums - {0, len(questions)})
    assert train and held
    assert abs(len(held) - wanted) <= max(least, 0.5, 0.1 * wanted)
    assert set(split.split(questions[::-1], share)[1]) == set(held)


@pytest.mark.parametrize(("words", "space"), [(LATIN, " "), (HAN, ""), (THAI, "")])
@pytest.mark.parametrize(
    "copy",
    [
        str.upper,
        lambda c: " ".join(c),
        lambda c: unicodedata.normalize("NFD", c) + "\r\n",
        lambda c: "“" + c.replace(" ", ", ").replace(".", "!”"),
        lambda c: changed(c, len(c) // 5, len(c) // 2, len(c) * 4 // 5),
        lambda c: c[: len(c) // 3],
        lambda c: c[len(c) // 4 :] + " " + text(c, length=200),
    ],
)
def test_near_copies_stay_together(words, space, copy):
    originals = [text(n, words, space) for n in range(20)]
    titles = [f"t{n}" for n in range(40)]
    _, held = split.split(asked(originals + list(map(copy, originals)), None, titles), 0.3)
    numbers = {int(q.title[1:]) for q in held}
    assert len(numbers) == 12
    assert numbers == {(n + 20) % 40 for n in numbers}


def test_a_shared_sentence_makes_no_near_copy():
    assert not list(near_copy_pairs([text(n) + " " + text("footer", length=15) for n in range(50)]))


def test_many_versions_of_a_text_are_connected_by_few_pairs():
    pairs = list(near_copy_pairs([f"{text(0)} Version {n}." for n in range(500)]))
    assert len(pairs) <= 4 * 500
    assert set(components(500, pairs)) == {0}


@pytest.mark.parametrize("count", [10, 100])
def test_texts_from_one_template_can_be_split(count):
    contexts = [f"The mill of the town opened in {n} and is still in use." for n in range(count)]
    assert len(split.split(asked(contexts), 0.2)[1]) == count / 5


def test_copies_of_one_context_cannot_be_split():
    with pytest.raises(InputError, match="same context"):
        split.split(asked([text(0), text(0).upper()]), 0.5)


def test_questions_that_must_be_trained_on_are_not_held_out():
    questions = asked([text(n) for n in range(50)])
    assert split.split(questions, 0.2, {q.id for q in questions[10:]})[1] == questions[:10]


@pytest.mark.parametrize(("size", "wanted"), [(200, 40), (2000, 200), (10000, 300)])
def test_the_default_share_fits_the_data(size, wanted):
    parts = partition(DataConfig(train=f"synthetic:a:{size}"), Seen())
    assert len(parts.validation) == pytest.approx(wanted, rel=0.1)


def test_version_1_holds_out_what_earlier_releases_did():
    _, held = split_v1.split(synthetic.read("synthetic:a:100"), 0.1)
    assert sorted({q.id.split("-")[2] for q in held}) == ["66", "85"]
