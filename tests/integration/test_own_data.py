"""Unanswerable questions, small sets, and going on from a saved model."""

import csv
import json
import shutil
from dataclasses import replace

import pytest

import qatune
from cluster.spec.spec import load_spec
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Answer, Question
from qa_models.data.examples.repairs import repair
from qa_models.data.schema import layouts
from qa_models.dataset.sources import read_questions
from qa_models.inference.answers import Prediction, choose_threshold
from qatune.cli.main import main
from tests.support.commands import spec_file, tiny


def written(path, questions):
    path.write_text("".join(json.dumps(layouts.to_row(q)) + "\n" for q in questions))
    return str(path)


def with_unanswerable(name, count):
    """Every third question asks about something that no context holds."""
    odd = {"question": "Which comet was seen from orbit?", "answers": (), "unanswerable": True}
    return [
        q if n % 3 else replace(q, **odd)
        for n, q in enumerate(synthetic.read(f"synthetic:{name}:{count}"))
    ]


def test_unanswerable_questions_are_trained_predicted_and_scored(tmp_path):
    test = with_unanswerable("test", 90)
    data = {
        "train": written(tmp_path / "train.jsonl", with_unanswerable("train", 600)),
        "test": written(tmp_path / "test.jsonl", test),
    }
    result = qatune.train(tiny(data=data, train={"steps": 150}), tmp_path / "model")
    assert "trained as unanswerable" in result.notes[0]
    answers = qatune.predict(result.folder, data["test"])
    assert sum((answers[q.id] == "") == q.unanswerable for q in test) >= 85
    assert qatune.evaluate(data["test"], answers).f1 == pytest.approx(result.test["f1"])
    assert qatune.load_model(result.folder).threshold == result.progress.evaluations[-1].threshold


@pytest.mark.parametrize(
    ("scores", "threshold"), [((1, 3, 5), 2), ((3, 3, 5), None), ((9, 3, 5), None), ((0, 4, 2), 1)]
)
def test_the_threshold_is_the_one_with_the_best_f1(scores, threshold):
    answerable = Question("", "?", "x", (Answer("x", 0),))
    questions = [Question("", "?", "x", unanswerable=True), answerable, answerable]
    predictions = [Prediction("x", 0, 1, 1, score, None) for score in scores]
    assert choose_threshold(questions, predictions) == threshold


def test_one_untitled_article_splits_and_shared_contexts_are_reported(tmp_path):
    questions = [replace(q, title="") for q in synthetic.read("synthetic:a:200")]
    spaced = [replace(q, context=f"{q.context} ", question=f"Say: {q.question}") for q in questions]
    data = {"train": written(tmp_path / "a.jsonl", questions), "validation": 0.2}
    plan = qatune.check(tiny(data=data | {"test": written(tmp_path / "b.jsonl", spaced)}))
    (note,) = plan.notes
    assert f"shared with the training data. For {len(plan.data.train)} " in note


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return qatune.train(tiny(train={"steps": 150}), tmp_path_factory.mktemp("saved") / "a model")


def test_a_saved_model_is_fine_tuned_in_a_search(saved, tmp_path, without_ray):
    start = shutil.copytree(saved.folder, tmp_path / "start")
    spec = {
        "data": {"train": "synthetic:mine:40", "validation": "synthetic:test:60"},
        "train": {"steps": 2, "lr": 1e-6, "init_from": {"choice": [None, "start"]}},
        "search": {"sampler": "grid", "scheduler": "none"},
    }
    run = qatune.search(spec_file(tmp_path, spec), tmp_path / "run")
    scores = {trial.config["train.init_from"]: trial.evaluations[-1] for trial in run.trials}
    assert scores[str(start)].loss == pytest.approx(saved.test["loss"], abs=0.01)
    assert scores[None].loss > saved.test["loss"] + 2

    best = qatune.retrain(tmp_path / "run").folder
    (start / "words.json").write_text((start / "words.json").read_text() + " ")
    with pytest.raises(qatune.InputError, match="which its trials start from, has changed"):
        qatune.retrain(tmp_path / "run")
    shutil.rmtree(start)
    assert (
        qatune.load_model(best).vocabulary.frequent
        == qatune.load_model(saved.folder).vocabulary.frequent
    )


def test_a_saved_model_takes_only_settings_that_fit_its_weights(saved):
    spec = {"data": {"train": "synthetic:a:40"}, "train": {"init_from": str(saved.folder)}}
    assert load_spec(spec, ["model.dropout=0.1"]).single().model.hidden_size == 8
    with pytest.raises(qatune.SpecError, match=r"hidden_size: the model in .* has 8"):
        load_spec(spec, ["model.hidden_size=16"])
    with pytest.raises(qatune.SpecError, match=r"model.name: the model in .* has bidaf"):
        load_spec(spec, ["model.name=qanet"])
    with pytest.raises(qatune.SpecError, match=r"train.init_from: .*gone: no such folder"):
        load_spec(spec, ["train.init_from=gone"])


def test_a_spreadsheet_without_ids_gets_its_answers_and_warnings_by_question(saved, tmp_path):
    rows = [["Who built it?", "It was built by Åse Vik.", "Åse Vik"], ["=1+1", "No sum.", "two"]]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["question", "context", "answer"], *rows])
    answers = qatune.predict(saved.folder, tmp_path / "in.csv", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.DictReader(file))
    assert {row["id"]: row["answer"] for row in written} == answers
    assert [row["question"] for row in written] == ["Who built it?", "'=1+1"]
    assert written[0]["context"] == rows[0][1]
    notes = repair(read_questions(str(tmp_path / "in.csv"))).notes("in.csv")
    assert notes[1].endswith("are left out: '=1+1'")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_what_predict_writes_is_read_back_unchanged(saved, inputs, tmp_path, ending):
    contexts = ["- Follow @osk.", "'=1", "-20 °C\r\n\x1b+999", "Osk or Osk or Osk", "-"]
    asked = [Question(f"-{n}", "+What?", context) for n, context in enumerate(contexts)]
    out = tmp_path / f"out.{ending}"
    answers = qatune.predict(saved.folder, written(tmp_path / "in.jsonl", asked), out)
    found = read_questions(str(out))
    assert [replace(question, answers=()) for question in found] == asked
    assert {question.id: question.answers[0].text for question in found} == answers
    assert qatune.inspect_data(out)["repaired"] == 0
    assert qatune.evaluate(out, out).em == 100
    if ending == "csv":
        with out.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        assert min(float(row.pop("score")) for row in rows) < 0  # a number needs no apostrophe
        assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())


def test_predict_counts_what_is_cut_and_takes_other_limits(saved, inputs, capsys):
    data, notes = inputs / "exports/long-question.jsonl", []
    qatune.predict(saved.folder, data, max_question=64, warn=notes.append)
    assert "3 of 3 questions are longer than --max-question (64 words)" in notes[0]
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(saved.folder), str(data), "--max-answer=1"])
    said = capsys.readouterr()
    assert "--max-question" not in said.err
    assert "1 of 3 answers are longer than --max-answer" in said.err
    assert all(" " not in answer for answer in json.loads(said.out).values())
    with pytest.raises(qatune.InputError, match="no threshold for giving no answer"):
        qatune.load_model(saved.folder, abstain=True)


def test_a_model_from_transformers_that_is_not_known_to_abstain_does_so_when_allowed(
    encoder, inputs, tmp_path
):
    """With a head of zeros, the question's tokens together outweigh any span of the context."""
    import transformers

    network = transformers.AutoModelForQuestionAnswering.from_pretrained(encoder)
    network.qa_outputs.weight.data.zero_()
    folder = shutil.copytree(encoder, tmp_path / "model")
    network.save_pretrained(folder)
    data = inputs / "exports/sheet.csv"
    assert all(qatune.predict(folder, data, warn=pytest.fail).values())
    assert not any(qatune.predict(folder, data, abstain=True, warn=pytest.fail).values())
    assert qatune.load_model(folder, max_question=200).answer("a " * 200, "In 1851. " * 200).answer
    with pytest.raises(qatune.InputError, match="--max-question may be at most"):
        qatune.load_model(folder, max_question=9999)
