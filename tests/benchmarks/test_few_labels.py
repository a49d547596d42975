import pytest

from benchmarks.few_labels import sets
from benchmarks.few_labels.peer import _labelled, _windows
from qa_models.data.examples import synthetic
from qa_models.data.schema.layouts import to_row


def test_a_split_shares_no_document_and_differs_by_seed():
    questions = synthetic.read("synthetic:pool:1500")
    labels, test = sets.split(questions, 0)
    assert (len(labels), len(test)) == (400, 600)
    assert not {q.title for q in labels} & {q.title for q in test}
    assert sets.split(questions, 1)[0] != labels
    with pytest.raises(ValueError, match="too few"):
        sets.split(questions[:900], 0)


def test_the_peer_trains_on_the_answers_tokens(encoder):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    rows = list(map(to_row, synthetic.read("synthetic:small:24")))
    for row, inputs, offsets in _windows(tokenizer, rows):
        span = _labelled(row, inputs, offsets)
        first, last = offsets[span["start_positions"]][0], offsets[span["end_positions"]][1]
        assert row["context"][first:last] == row["answers"]["text"][0]
