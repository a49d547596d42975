"""A model from transformers abstains by default only if it was trained to."""

import shutil

import pytest

import qatune
from qa_models.inference.abstention import ANSWERABLE
from qa_models.inference.answers import Prediction
from qa_models.inference.model import Model


@pytest.mark.parametrize(
    ("answerable", "unanswerable", "threshold"),
    [(15, -15, 0), (22, 17, None), (-3, -3, None)],
    ids=["SQuAD v2.0", "SQuAD v1.1", "doubts everything"],
)
def test_its_scores_decide(answerable, unanswerable, threshold, inputs, tmp_path, monkeypatch):
    def best_answers(model, corpus, questions, count):
        for number, asked in enumerate(questions):
            known = ANSWERABLE.get(asked.question)
            score = answerable if known else unanswerable
            yield number, [Prediction(known or "1932", 0, 4, 1.0, score, None)]

    monkeypatch.setattr(Model, "best_answers", best_answers)
    saved, ignored = inputs.parent / "stored/pretrained", shutil.ignore_patterns("model.json")
    model = qatune.load_model(shutil.copytree(saved, tmp_path / "model", ignore=ignored))
    assert model.threshold == threshold
    rows = [{"id": "a", "question": "Who?", "context": "1932"}]
    assert qatune.predict(model, rows) == {"a": "1932" if threshold is None else ""}
    assert qatune.predict(model, rows, always_answer=True) == {"a": "1932"}
    with pytest.raises(qatune.InputError, match="either --abstain or --always-answer"):
        qatune.load_model(model, abstain=True, always_answer=True)
