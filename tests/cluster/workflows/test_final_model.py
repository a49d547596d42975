"""What `retrain` makes the final model from: its data, its length, and where it is saved."""

import json
import shutil

import pytest
import yaml

import qatune
from cluster.backends import preflight
from cluster.backends.in_process import InProcess
from cluster.workflows.retraining.backend import choose_backend
from cluster.workflows.retraining.candidates import candidates
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.data.schema.layouts import to_line
from tests.support.commands import invoke, tiny
from tests.support.unsupervised import trials_in_this_process
from trainables.training.trainer import Trainer

TEST = {"data.test": "synthetic:test:40"}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """Two trials of an epoch, on 159 of 200 questions. Every fifth question has no answer."""
    folder = tmp_path_factory.mktemp("searched")
    questions = [
        Question(q.id, "Who is it not?", q.context, (), q.title, True) if n % 5 == 0 else q
        for n, q in enumerate(synthetic.read("synthetic:train:200"))
    ]
    (folder / "labels.jsonl").write_text("".join(map(to_line, questions)))
    spec = tiny(search={"trials": 2, "scheduler": "none"}) | {
        "data": {"train": str(folder / "labels.jsonl")},
        "train": {"epochs": 1, "batch_size": 16, "lr": {"choice": [0.01, 0.03]}},
    }
    with trials_in_this_process():
        qatune.search(spec, folder / "run")
    return folder / "run"


@pytest.fixture
def run(searched, tmp_path, monkeypatch, unsupervised):
    monkeypatch.setattr(preflight, "local_slots", lambda spec: 1)
    return shutil.copytree(searched, tmp_path / "run")


@pytest.fixture
def trained(monkeypatch):
    """The number of training questions of each training that begins."""
    sizes, advance = [], Trainer.advance

    def counting(trainer, seconds):
        sizes.extend([len(trainer.data.train)] * (trainer.progress.step == 0))
        advance(trainer, seconds)

    monkeypatch.setattr(Trainer, "advance", counting)
    return sizes


def score_by_length(monkeypatch, f1):
    """From now on, a training's validation F1 is `f1` of its examples."""
    validate = Trainer._validate

    def scripted(trainer, rung, began):
        validate(trainer, rung, began)
        trainer.progress.evaluations[-1].f1 = f1(rung)

    monkeypatch.setattr(Trainer, "_validate", scripted)


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_a_training_that_the_search_finished_is_not_repeated(run, trained, tmp_path):
    result = qatune.retrain(run, baseline=False, refit=False)
    assert trained == []
    assert result.validation == qatune.load_run(run).winner.evaluations[-1].scores()
    assert result.details["compute"]["retraining_seconds"] == 0
    assert weights(qatune.train(run / "best/spec.yaml", tmp_path / "again").folder) == weights(
        run / "best"
    )


@pytest.mark.parametrize("change", ["damaged", "other data", "other seed"])
def test_it_is_repeated_if_the_search_does_not_have_that_training(run, trained, change):
    if change == "damaged":
        for path in run.glob("trials/*/checkpoints/*/state.safetensors"):
            path.write_bytes(b"")
    overrides = {"other data": {"data.validation": 0.5}, "other seed": {"train.seed": 7}}
    qatune.retrain(run, overrides.get(change, {}), baseline=False, refit=False)
    assert len(trained) == 1


def test_the_final_model_trains_on_every_label_and_keeps_the_scores_from_before(
    run, trained, tmp_path
):
    result, before = qatune.retrain(run, baseline=False), qatune.load_run(run).winner
    assert trained == [200]
    assert result.validation == before.evaluations[-1].scores()
    assert result.details["examples"] >= 200
    refit = qatune.load_run(run / "retraining").trials[-1]
    assert refit.evaluations == before.evaluations
    assert "F1" not in qatune.logs(run / "retraining", refit.number)
    assert qatune.load_model(result.folder).threshold == before.evaluations[-1].threshold
    assert "is of the model before that" in (run / "best/README.md").read_text()
    labels = yaml.safe_load((run / "best/spec.yaml").read_text())["data"]["train"]
    with pytest.raises(qatune.InputError, match="trained"):
        qatune.evaluate(labels, qatune.load_model(result.folder))

    again = qatune.train(run / "best/spec.yaml", tmp_path / "again")
    assert weights(again.folder) == weights(run / "best")
    assert (again.validation, again.summary()["evaluations"]) == (None, [])
    with pytest.raises(qatune.SpecError, match="a search needs questions"):
        qatune.search(run / "best/spec.yaml", tmp_path / "search")


def test_on_test_data_the_default_config_gets_every_label_too(run, trained):
    result = qatune.retrain(run, TEST)
    assert trained == [159, 200, 200]
    scores = qatune.evaluate(TEST["data.test"], qatune.load_model(result.folder))
    assert result.test["f1"] == pytest.approx(scores.f1)
    assert qatune.status(run).state == "finished"


@pytest.mark.parametrize(
    "flags",
    [
        ["--no-refit"],
        ["--set=train.examples=176"],  # too few to reach them all
        ["--set=data.validation=0.02"],
        ["--set=data.validation=synthetic:other:30"],
    ],
)
def test_when_validation_stays_out(run, flags):
    invoke("retrain", run, "--no-baseline", *flags)
    assert json.loads((run / "best/result.json").read_text())["refit_questions"] is None
    assert not yaml.safe_load((run / "best/spec.yaml").read_text())["data"]["train_on_validation"]


@pytest.mark.parametrize("overrides", [{}, TEST])
def test_if_the_refit_fails_the_validated_model_is_saved(run, monkeypatch, caplog, overrides):
    def failing(trainer, seconds):
        raise RuntimeError("a fault of the test's")

    monkeypatch.setattr(Trainer, "advance", failing)
    result = qatune.retrain(run, overrides, baseline=False)
    assert "all labels failed" in caplog.text
    assert (result.details["refit_questions"], result.details["examples"]) == (None, 160)
    assert qatune.status(run).state == "finished"


@pytest.mark.parametrize(
    ("longer_f1", "trial", "examples"), [(0, False, 160), (100, False, 320), (0, True, 320)]
)
def test_validation_chooses_the_length(run, monkeypatch, trained, longer_f1, trial, examples):
    score_by_length(monkeypatch, lambda _: longer_f1)
    number = qatune.load_run(run).winner.number if trial else None
    result = qatune.retrain(run, {"train.epochs": 2}, trial=number, baseline=False, refit=False)
    assert (result.details["examples"], trained) == (examples, [159])
    said = "Validation chose a length of 159 examples" in " ".join(result.sentences())
    assert said == (examples == 160)


def test_on_fresh_seeds_the_longer_training_may_win_after_all(run, monkeypatch):
    score_by_length(monkeypatch, lambda examples: examples / 1000)  # below the search's lucky score
    found = qatune.retrain(run, {"train.epochs": 2}, seeds=1, baseline=False, refit=False).details
    assert [each["examples"] for each in found["lengths"]] == [318, 159]
    assert found["examples"] == 320


def test_the_length_is_questioned_also_if_the_search_had_stopped_that_trial(run, monkeypatch):
    record = qatune.load_run(run).record
    second = record.info.ranked(record.trials)[1]
    second.stop()
    del second.evaluations[-1]
    record.save_trial(second)
    validate = Trainer._validate

    def second_wins(trainer, rung, began):
        validate(trainer, rung, began)
        is_second = trainer.config.train.lr == second.config["train.lr"]
        trainer.progress.evaluations[-1].f1 = is_second + (50 if rung < 200 else 1)

    monkeypatch.setattr(Trainer, "_validate", second_wins)
    found = qatune.retrain(run, {"train.epochs": 2}, top=2, baseline=False, refit=False).details
    assert (found["trial"], found["validation"]["f1"]) == (second.number, 51)


def test_the_longer_training_stands_if_the_shorter_is_invalid(run, monkeypatch):
    score_by_length(monkeypatch, lambda _: 0)
    changes = {"train.steps": 16, "train.warmup_steps": 12}
    found = qatune.retrain(run, changes, baseline=False, refit=False).details
    assert (found["step"], found["lengths"]) == (16, [])


def test_a_clearly_worse_model_is_saved_beside_the_best(run, monkeypatch):
    def retrain(seed, f1, **options):
        with monkeypatch.context() as patch:
            score_by_length(patch, lambda _: f1)
            changes = {"train.seed": seed, "train.epochs": 0.2}
            return qatune.retrain(run, changes, baseline=False, **options)

    first = weights(retrain(1, 50).folder)
    worse = retrain(2, 40)
    assert (worse.folder, weights(run / "best")) == (run / "best-1", first)
    assert "does not replace" in " ".join(worse.sentences())
    assert retrain(3, 48).folder == run / "best"  # on 41 questions, that is noise
    assert retrain(2, 40, trial=worse.details["trial"]).folder == run / "best"
    assert weights(run / "best") == weights(worse.folder)


def test_it_keeps_the_concurrency_of_the_search(run, monkeypatch):
    monkeypatch.setattr(preflight, "local_slots", lambda spec: 8)
    record = qatune.load_run(run).record
    several = candidates(record, 2, 2, (), None)
    assert not isinstance(choose_backend(None, record, several), InProcess)
    record.info.spec["search"]["concurrency"] = 1
    record.save_info()
    assert isinstance(choose_backend(None, record, several), InProcess)
    qatune.retrain(run, baseline=False, refit=False)
    assert qatune.load_run(run / "retraining").record.info.spec["search"]["concurrency"] == 1
