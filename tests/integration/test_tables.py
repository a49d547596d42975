"""A DataFrame, a `datasets` set or a list of dicts as a spec's data."""

import shutil
from dataclasses import replace

import datasets
import pandas as pd
import pytest

import qatune
from qa_models.data.examples import synthetic
from qa_models.data.schema.layouts import to_row
from tests.support.commands import tiny

QUESTIONS = [replace(question, title="") for question in synthetic.read("synthetic:train:120")]
ROWS = list(map(to_row, QUESTIONS))


def sheet(questions, context="context"):
    rows = [(q.id, q.question, q.context, q.answers[0].text, q.answers[0].start) for q in questions]
    return pd.DataFrame(rows, columns=["id", "question", context, "answer", "answer_start"])


def digest(overrides):
    summary = qatune.check(tiny(), overrides).data.summary
    return summary["train_questions"], summary["validation_digest"], summary["chance_loss"]


def test_a_table_gives_what_its_file_gives(tmp_path):
    sheet(QUESTIONS).to_csv(tmp_path / "all.csv", index=False)
    sheet(QUESTIONS[60:]).to_csv(tmp_path / "half.csv", index=False)
    wanted = digest({"data.train": tmp_path / "all.csv"})
    mixed = [sheet(QUESTIONS[:60]), tmp_path / "half.csv"]
    for table in (sheet(QUESTIONS), datasets.Dataset.from_list(ROWS), ROWS, mixed):
        assert digest({"data.train": table}) == wanted
    named = {"data.train": sheet(QUESTIONS, "review"), "data.columns.context": "review"}
    assert digest(named) == wanted


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (sheet(QUESTIONS).drop(columns="question"), r"data\.train.*row 0.*question"),
        ([sheet(QUESTIONS), sheet(QUESTIONS).drop(columns="context")], r"data\.train\[1\]"),
        (datasets.DatasetDict(a=datasets.Dataset.from_list(ROWS)), "Pass one of them"),
    ],
)
def test_a_bad_table_is_refused_by_its_setting(table, message):
    with pytest.raises(qatune.InputError, match=message):
        qatune.check(tiny(data={"train": table}))


def test_a_run_goes_on_after_the_cache_is_lost(tmp_path, monkeypatch, without_ray):
    monkeypatch.setenv("QATUNE_CACHE", str(tmp_path / "cache"))
    data = {"train": [sheet(QUESTIONS[:50]), ROWS[50:100]], "test": sheet(QUESTIONS[100:])}
    spec = tiny(data=data, train={"steps": 4, "lr": {"log": [0.01, 0.1]}}, search={"trials": 1})
    run = qatune.search(spec, tmp_path / "run").folder
    shutil.rmtree(tmp_path / "cache")
    assert len(qatune.resume(run, trials=2).trials) == 2
    assert qatune.retrain(run, baseline=False).details["question_counts"]["test"]["scored"] == 20
