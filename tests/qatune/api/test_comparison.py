"""`evaluate` on two sets of answers, and on the two kinds of question."""

import json

import pytest

import qatune
from qa_models.data.examples import synthetic
from tests.support.commands import invoke, invoke_json, tiny

DATA = "synthetic:test:120"
RIGHT = {question.id: question.answers[0].text for question in synthetic.read(DATA)}
IDS = list(RIGHT)


def wrong_on(ids):
    return RIGHT | dict.fromkeys(ids, "zzz")


def test_a_steady_lead_is_more_than_noise_and_an_exchange_of_questions_is_not():
    steady = qatune.evaluate(DATA, RIGHT, against=wrong_on(IDS[::4]))
    assert (steady.difference, steady.better, steady.worse) == (25, 30, 0)
    assert 0 < steady.interval[0] < 25 < steady.interval[1]
    mixed = qatune.evaluate(DATA, wrong_on(IDS[:20]), against=wrong_on(IDS[50:72]))
    assert mixed.difference == pytest.approx(mixed.first.f1 - mixed.second.f1)
    assert mixed.interval[0] < 0 < mixed.difference < mixed.interval[1]
    assert [each["first_f1"] for each in mixed.examples] == [100] * 5 + [0] * 5
    assert "may be noise" in repr(mixed)


def test_a_model_and_a_file_are_compared_on_questions_that_the_model_has_not_seen(tmp_path):
    spec = tiny(data={"train": "synthetic:test:60", "test": None}, train={"steps": 2})
    model, file = qatune.train(spec, tmp_path / "model").folder, tmp_path / "answers.json"
    file.write_text(json.dumps(RIGHT))
    printed = invoke_json("evaluate", DATA, file, model)
    assert printed["first"]["questions"] == printed["second"]["questions"] == 60
    assert printed["second"]["f1"] == invoke_json("evaluate", DATA, model)["f1"]
    assert printed["examples"][0]["question"] in invoke("evaluate", DATA, file, model).stdout


def test_a_score_comes_with_its_answerable_and_unanswerable_parts():
    rows = [
        {"id": str(n), "question": f"When {n}?", "context": "In 1851.", "answer": answer}
        for n, answer in enumerate(["1851", "1851", "1851", ""])
    ]
    found = qatune.evaluate(rows, {"0": "1851", "1": "", "2": "1851", "3": "1851"}).no_answer
    assert {name: round(part["f1"]) for name, part in found.items()} == {
        "answerable": 67,
        "unanswerable": 0,
        "always_abstaining": 25,
    }
    assert qatune.evaluate(DATA, RIGHT).no_answer is None
