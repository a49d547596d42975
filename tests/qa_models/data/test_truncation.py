from qa_models.data.batching.corpus import tokenise_words
from qa_models.data.batching.truncation import (
    LengthLimits,
    Truncation,
    count_truncations,
    needed_max_answer,
    truncation_notes,
)
from qa_models.data.examples.questions import Answer, Question

CONTEXT = " ".join(f"w{n}" for n in range(60))


def tokens(answer_lengths, question="Who is it?"):
    """A length of 0 is a question without an answer."""
    texts = [" ".join(CONTEXT.split()[:length]) for length in answer_lengths]
    rows = [Question("", question, CONTEXT, (Answer(text, 0),) if text else ()) for text in texts]
    return tokenise_words(rows)[0]


def test_each_limit_counts_what_is_over_it():
    found = count_truncations(
        tokens([0, 5, 6, 21]), LengthLimits(window=20, max_answer=5, max_question=3)
    )
    assert found == [
        Truncation("max_answer", limit=5, over=2, total=3, longest=21),
        Truncation("max_question", limit=3, over=4, total=4, longest=4),
        Truncation("window", limit=20, over=1, total=3, longest=21),
    ]


def test_a_note_has_the_count_and_the_setting():
    (note,) = truncation_notes(tokens([3, 40]), LengthLimits(), "a.csv")
    assert note.startswith("a.csv: 1 of 2 answers are longer than model.max_answer (15 words)")
    assert note.endswith("model.max_answer of 40.")
    (note,) = truncation_notes(
        tokens([0]), LengthLimits(max_question=2), "a", names={"max_question": "--most"}
    )
    assert "--most of 4" in note


def test_the_limit_from_the_data_passes_over_a_rare_outlier():
    assert needed_max_answer(tokens([3, 20, 60])) == 60
    assert needed_max_answer(tokens([20] * 300 + [60])) == 20
    assert LengthLimits.fitted(tokens([0])) == LengthLimits.fitted(tokens([3])) == LengthLimits()
