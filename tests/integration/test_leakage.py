"""No score includes a question that trained or chose the model, or whose answer is withheld."""

import json
import shutil
import unicodedata
from dataclasses import replace

import pytest

import qatune
from cluster.backends.in_process import InProcess
from cluster.run import inputs as shipping
from cluster.search.observer import Observer
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.data.files import base_models
from qa_models.data.schema import layouts
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.scoring.seen import question_digests
from tests.support.commands import tiny
from trainables.storage import open_folder

A, B, C, D = (synthetic.read(f"synthetic:{name}:30") for name in "abcd")
SHORT = {"steps": 2, "batch_size": 4}


def written(path, questions):
    path.write_text("".join(map(layouts.to_line, questions)))
    return str(path)


def retyped(questions):
    return [replace(q, id=f"new-{q.id}", question=f" {q.question.upper()[:-1]}") for q in questions]


def counts(scored, trained=0, chosen=0, withheld=0):
    return {"scored": scored, "trained": trained, "chosen": chosen, "withheld": withheld}


def trained(out, data, **train):
    spec = tiny() | {"data": data, "train": SHORT | train}
    return qatune.train(spec | ({"model": {}} if train else {}), out)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Trained on A, chosen on B, and tested on some of both and on C."""
    folder = tmp_path_factory.mktemp("first")
    data = {
        "train": written(folder / "train.jsonl", A),
        "validation": written(folder / "validation.jsonl", B + retyped(A[:3])),
        "test": written(folder / "test.jsonl", retyped(A[:5] + B[:7]) + C),
    }
    return trained(folder / "model", data)


def test_questions_are_the_same_by_their_content():
    question, context = "Où est l'église?", "L'église est à Osk."
    forms = [str, str.upper, lambda t: unicodedata.normalize("NFD", t.replace("'", "’ ")[:-1])]
    same = [Question(str(n), form(question), form(context)) for n, form in enumerate(forms)]
    others = [Question("0", question, "L'église est à Vik."), Question("0", "Quoi?", context)]
    assert len(set(question_digests(same))) == 1
    assert len(set(question_digests(same + others))) == 3


def test_train_leaves_seen_questions_out_and_counts_them(first):
    stored = json.loads((first.folder / "result.json").read_text())
    assert stored["question_counts"] == {"validation": counts(30, 3), "test": counts(30, 5, 7)}
    card = (first.folder / "README.md").read_text()
    assert "leaves out 12 of 42" in card and "leaves out 3 of 33" in card
    model = qatune.load_model(first.folder)
    assert first.test["f1"] == pytest.approx(qatune.evaluate("synthetic:c:30", model).f1)
    assert (first.folder / "seen.json").stat().st_size < 12 * 60 * 10  # sentences


def test_validation_data_gives_no_test_score(tmp_path):
    data = {"train": "synthetic:a:30", "validation": "synthetic:b:30", "test": "synthetic:b:30"}
    result = trained(tmp_path / "model", data)
    assert result.test is None
    assert "no test score" in result.summary()["test_note"]
    assert "30 chose the model" in " ".join(result.sentences())


def test_training_data_is_refused_as_validation():
    with pytest.raises(qatune.InputError, match="30 trained the model"):
        prepare(DataConfig(train="synthetic:a:30", validation="synthetic:a:30"))


@pytest.mark.parametrize("is_older", [False, True])
def test_a_chain_of_models_remembers_every_link(first, tmp_path, is_older):
    data = {"train": "synthetic:c:30", "validation": written(tmp_path / "v.jsonl", A[:4] + B)}
    start = shutil.copytree(first.folder, tmp_path / "first")
    second = trained(tmp_path / "second", data, init_from=str(start))
    assert second.summary()["question_counts"]["validation"] == counts(30, 4)
    if is_older:
        (start / "seen.json").unlink()
        (second.folder / "seen.json").unlink()
    else:
        shutil.rmtree(start)
    data = {"train": "synthetic:e:30", "validation": "synthetic:f:9"}
    data["test"] = written(tmp_path / "all.jsonl", A + B + C + D)
    third = trained(tmp_path / "third", data, init_from=str(second.folder))
    assert third.summary()["question_counts"]["test"] == counts(30, 60, 30)
    scores = qatune.evaluate(data["test"], qatune.load_model(second.folder))
    assert (scores.questions, scores.left_out) == (30, {"trained": 60, "chosen": 30, "withheld": 0})


def test_a_share_is_taken_from_what_the_start_was_not_trained_on(first, tmp_path):
    config = DataConfig(train=written(tmp_path / "more.jsonl", A + D), validation=0.5)
    held = prepare(config, [str(first.folder)]).validation_questions
    assert [q.id for q in held] == [q.id for q in D]


def test_evaluate_gives_a_model_no_score_on_its_training_data(first):
    with pytest.raises(qatune.InputError, match=r"no test score.*30 trained the model"):
        qatune.evaluate("synthetic:a:30", qatune.load_model(first.folder))


def test_an_older_model_whose_data_is_gone_says_so(first, tmp_path):
    folder = shutil.copytree(first.folder, tmp_path / "model")
    (folder / "seen.json").unlink()
    (folder / "spec.yaml").write_text(json.dumps(tiny(data={"train": "gone.jsonl"})))
    (note,) = qatune.evaluate("synthetic:c:30", qatune.load_model(folder)).notes
    assert "not all known" in note and "gone.jsonl" in note


def test_an_export_is_scored_on_unseen_questions_and_remembers_the_rest(first, tmp_path):
    result = qatune.export_onnx(first.folder, tmp_path / "export", data="synthetic:a:30")
    assert result.model.f1 is None and result.questions == 30
    assert "no test score" in " ".join(result.sentences())
    mixed = written(tmp_path / "mixed.jsonl", A + C)
    assert qatune.evaluate(mixed, qatune.load_model(result.folder)).questions == 30


def test_a_retraining_leaves_out_what_the_searches_chose_on(tmp_path, unsupervised):
    def searched(name, validation, **search):
        data = {"train": "synthetic:a:30", "validation": validation}
        data["test"] = written(tmp_path / "test.jsonl", B + C + D)
        train = SHORT | {"lr": {"log": [0.001, 0.01]}}
        spec = tiny() | {"data": data, "train": train, "search": {"trials": 1} | search}
        searches.start(load_spec(spec), open_folder(tmp_path / name), InProcess(), Observer())
        return tmp_path / name

    run = searched("later", "synthetic:c:30", start_from=str(searched("early", "synthetic:b:30")))
    result = qatune.retrain(run, ["data.validation=synthetic:e:9"], seeds=1, baseline=False)
    assert result.details["question_counts"]["test"] == counts(30, chosen=60)
    groups = json.loads((run / "best/breakdown.json").read_text())["groups"]
    assert sum(group["questions"] for group in groups["question type"]) == 30
    assert qatune.evaluate(tmp_path / "test.jsonl", qatune.load_model(run / "best")).questions == 30

    result = qatune.retrain(run, ["data.test=synthetic:c:30"], seeds=1, baseline=False)
    assert (result.test, result.details["scored_on"]) == (None, "validation")
    assert "30 chose the model" in " ".join(result.sentences())


def rows(answer, questions=C):
    """Each context has a "?" and a "-1", which a placeholder may match by chance."""
    return [
        {"id": q.id, "question": q.question, "context": f"{q.context} Is it -1?"}
        | {"answer": answer(q) if callable(answer) else answer}
        for q in questions
    ]


def as_file(path, content):
    path.write_text(json.dumps(content))
    return str(path)


RIGHT = {q.id: q.answers[0].text for q in C}
WITHHELD = ["", "?", "hidden", "[REDACTED]", -1, "N/A", "It is not given", lambda q: q.id[::-1]]


@pytest.mark.parametrize("answer", WITHHELD)
def test_withheld_answers_give_no_score(tmp_path, answer):
    with pytest.raises(qatune.InputError, match=r"no test score.*withheld"):
        qatune.evaluate(rows(answer), RIGHT)
    config = DataConfig(
        train="synthetic:a:9", validation=as_file(tmp_path / "v.json", rows(answer))
    )
    with pytest.raises(qatune.InputError, match=r"no validation score.*withheld"):
        prepare(config)


def test_labels_that_all_normalise_to_nothing_give_no_score():
    for data in (rows("a"), rows("a", C[:10]) + rows("The", C[10:20]) + rows("hidden", C[20:])):
        with pytest.raises(qatune.InputError, match=r"no test score.*withheld"):
            qatune.evaluate(data, RIGHT)
    assert qatune.evaluate(rows("a", C[:3]) + rows(lambda q: RIGHT[q.id], C[3:]), RIGHT).f1 == 90


def test_a_training_goes_on_without_a_test_score(tmp_path):
    data = {"train": "synthetic:a:30", "validation": 0.2}
    result = trained(tmp_path / "model", data | {"test": as_file(tmp_path / "t.json", rows(""))})
    assert result.state == "completed" and result.test is None
    assert "withheld" in (result.folder / "README.md").read_text()


def test_a_few_placeholders_are_left_out_but_a_wrong_label_counts():
    data = rows("hidden", C[:5]) + rows("Paris", C[5:10]) + rows(lambda q: RIGHT[q.id], C[10:])
    scores = qatune.evaluate(data, RIGHT)
    assert (scores.questions, scores.em, scores.left_out["withheld"]) == (25, 80, 5)
    assert (scores.unknown, len(scores.notes)) == (0, 1)


def test_questions_that_are_marked_impossible_are_scored():
    data = [row | {"is_impossible": True} for row in rows("")]
    assert qatune.evaluate(data, dict.fromkeys(RIGHT, "")).em == 100


def test_free_text_answers_are_scored_if_a_prediction_can_match_them():
    assert qatune.evaluate(rows("yes"), dict.fromkeys(RIGHT, "yes")).em == 100


def test_a_model_of_an_earlier_release_is_known_by_its_spec(inputs):
    model = qatune.load_model(inputs.parent / "stored/format-1/best")
    scores = qatune.evaluate("synthetic:train:630", model)
    assert scores.left_out == {"trained": 538, "chosen": 62, "withheld": 0}


def test_a_submitted_run_knows_an_older_starts_questions(inputs, tmp_path, monkeypatch):
    monkeypatch.setattr(base_models, "_copies", {})
    start, run = str(inputs.parent / "stored/format-1/best"), open_folder(tmp_path)
    data = {"train": "synthetic:a:30", "validation": "synthetic:train:630"}
    spec = load_spec({"data": data, "train": {"init_from": start}})
    shipping.ship_starts(run, spec)
    shipping.use_shipped_starts(run)
    assert base_models.base_model_folder(start) != inputs.parent / "stored/format-1/best"
    assert prepare(spec.data, [start]).summary["validation_counts"] == counts(92, 538)
