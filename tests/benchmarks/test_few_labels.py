import json
from types import SimpleNamespace

import pytest
import torch

from benchmarks.few_labels import sets
from benchmarks.few_labels.peer import _answers, _labelled, _windows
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


def test_the_peer_answers_with_the_span_that_its_model_favours(encoder):
    import transformers

    rows = list(map(to_row, synthetic.read("synthetic:small:24")))
    windows = _windows(transformers.AutoTokenizer.from_pretrained(encoder), rows)
    spans = (_labelled(*window) for window in windows)

    def knows_the_labels(input_ids, **_):
        span, logits = next(spans), torch.zeros(2, *input_ids.shape)
        logits[:, 0, 0] = 9  # "no answer", which it must pass over
        logits[0, 0, span["start_positions"]] = logits[1, 0, span["end_positions"]] = 1
        return SimpleNamespace(start_logits=logits[0], end_logits=logits[1])

    expected = {row["id"]: row["answers"]["text"][0] for row in rows}
    assert _answers(knows_the_labels, windows, 30) == expected


def test_subjqa_keeps_each_labellers_answer_and_no_marker(tmp_path):
    review = "Soft beds. The beds were wide. ANSWERNOTFOUND"
    spans = [("beds", 15), ("wide. ANSWERNOTFOUND", 25), ("ANSWERNOTFOUND", 31)]
    lines = [f'hotel,How is it?,{review},{text},"({start}, 0)"' for text, start in spans]
    header = "item_id,question,review,human_ans_spans,human_ans_indices"
    (tmp_path / "a.csv").write_text("\n".join([header, *lines]))
    (question,) = sets.subjqa([tmp_path / "a.csv"])
    assert (question.context, question.title) == ("Soft beds. The beds were wide.", "hotel")
    assert [(each.text, each.start) for each in question.answers] == [("beds", 15), ("wide.", 25)]


def test_sleepqa_has_its_passage_as_the_context(tmp_path):
    row = {"question": "When?", "answers": ["ten"], "ctxs": [{"title": "T", "text": "At ten."}]}
    (tmp_path / "a.json").write_text(json.dumps([row]))
    (question,) = sets.sleepqa([tmp_path / "a.json"])
    assert (question.context, question.title, question.answers[0].start) == ("At ten.", "T", 3)
