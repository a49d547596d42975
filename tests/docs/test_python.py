"""The calls of `qatune` take and return what docs/python.md shows."""

import inspect
import re

import pytest

import qatune
from tests.support.commands import tiny
from tests.support.paths import ROOT

QUESTIONS = "synthetic:test:30"
SHORT = tiny(train={"steps": 9})
PAGE = (ROOT / "docs/python.md").read_text()
REFERENCE = [line.split(" | ") for line in PAGE.splitlines() if re.match(r"\| `\w+\(", line)]
CALLS = [call for row in REFERENCE for call in re.findall(r"`(\w+)\((.*?)\)`", row[0])]


def test_the_reference_has_every_call():
    functions = {name for name in qatune.__all__ if inspect.isfunction(getattr(qatune, name))}
    assert {name for name, _ in CALLS} == functions


@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_a_call_takes_the_documented_arguments(name, arguments):
    words = [word for word in arguments.split(", ") if not word.startswith("*")]
    named = {word[:-1]: None for word in words if word.endswith("=")}
    bound = inspect.signature(getattr(qatune, name)).bind(
        *words[: len(words) - len(named)], **named
    )
    assert len(bound.args) + len(bound.kwargs) == len(words)


def test_the_errors(copy_of):
    assert issubclass(qatune.InputError, ValueError)
    assert issubclass(qatune.SpecError, ValueError)
    assert issubclass(qatune.SearchFailed, RuntimeError)
    with pytest.raises(qatune.InputError):
        qatune.load_run("no-such-run")
    with pytest.raises(qatune.SpecError):
        qatune.check(SHORT, {"train.lr": -1})
    with pytest.raises(qatune.SearchFailed):
        qatune.retrain(copy_of("format-1"), {"train.lr": 1e30})


def test_a_plan():
    plan = qatune.check(SHORT, ["train.lr={log: [0.01, 0.1]}"], smoke=True)
    assert (plan.rungs, plan.notes) == ([8, 24, 72], [])
    assert plan.smoke.tries[0]["peak_memory_mb"] > 0
    assert [0.01 <= config["train.lr"] <= 0.1 for config in plan.sample(2)] == [True, True]


def test_a_run(stored):
    run = qatune.load_run(stored / "format-1")
    assert isinstance(run, qatune.Run)
    assert [trial.number for trial in run.trials] == [2, 1, 0]
    assert run.winner == run.trials[0]
    assert [row["trial"] for row in run.rows()] == [2, 1, 0]
    assert run.history(run.winner)[-1].step == run.winner.evaluations[-1].step


def test_the_tables_of_runs(stored):
    run = qatune.load_run(stored / "format-1")
    table = run.table(where="lr>0", rung="first", sort="-f1", top=2)
    assert len(table) == 2
    assert table.attrs.keys() >= {"title", "notes"}
    assert set(run.table(by="lr").columns) >= {"train.lr", "trials", "mean_f1"}
    assert list(run.table("funnel")["reached"]) == [3, 1, 1]
    both = [run, stored / "half-way-run"]
    assert list(qatune.compare(both)["run"]) == ["format-1", "half-way-run"]
    assert len(qatune.compare(both, "trials", top=1)) == 2


def test_what_a_run_writes(copy_of, tmp_path):
    folder = copy_of("format-1")
    run = qatune.load_run(folder)
    assert run.report() == folder / "report.html"
    assert run.write_next_spec() == folder / "next.yaml"
    assert qatune.check(run.next_spec()).spec.search.start_from == str(folder)
    assert run.to_optuna(tmp_path / "studies.db") == "tiny"
    run.to_tensorboard(tmp_path / "curves")
    assert any((tmp_path / "curves").rglob("events.*"))


def test_watching_a_run(stored):
    status = qatune.status(stored / "format-1")
    assert (status.state, status.active) == ("finished", False)
    assert status.trials == {"completed": 1, "stopped": 2}
    assert qatune.stop(stored / "format-1") is False
    assert "From step 0" in qatune.logs(stored / "format-1", 0)


def test_submitting(jobs_api, copy_of, tmp_path):
    run = qatune.submit(SHORT, tmp_path / "run", address=jobs_api)
    assert (type(run), run.trials, run.winner) == (qatune.Run, [], None)
    assert qatune.status(run.folder).state == "pending"
    assert qatune.logs(run.folder) == "The job's output."
    assert qatune.stop(run.folder) is True
    assert isinstance(qatune.resume(run.folder), qatune.Run)
    assert qatune.retrain(copy_of("format-1"), address=jobs_api) is None


def test_a_training(tmp_path):
    told = []
    result = qatune.train(SHORT, tmp_path / "model", on_progress=lambda *each: told.append(each))
    assert (result.state, result.folder) == ("completed", tmp_path / "model")
    assert told[-1] == (result.progress, result.history, 9)


def test_a_retraining(copy_of):
    run = copy_of("format-1")
    result = qatune.retrain(run, {"train.steps": 9})
    assert result.folder == run / "best-1"  # beside the stored model, which trained for longer
    assert result.validation.keys() & result.test.keys() >= {"em", "f1", "loss"}


def test_a_model_and_its_answers(stored):
    folder, context = stored / "format-1/best", "The mill opened in 1851."
    model = qatune.load_model(folder)
    found = model.answer("When did the mill open?", context)
    assert found.answer == context[found.start : found.end] == "1851"
    answers = qatune.predict(folder, QUESTIONS)
    assert [type(answer) for answer in answers.values()] == [str] * 30
    scores = qatune.evaluate(QUESTIONS, answers)
    assert (scores.questions, scores.missing, scores.unknown) == (30, 0, 0)
    assert 0 < scores.em <= scores.f1


def test_inspecting_data(tmp_path):
    (tmp_path / "vectors.txt").write_text("the 0.1 0.2\nmill 0.3 0.4\n")
    found = qatune.inspect_data(QUESTIONS, tmp_path / "rows.jsonl", tmp_path / "vectors.txt")
    assert found["questions"] == len((tmp_path / "rows.jsonl").read_text().splitlines()) == 30


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("kuberay", {"nodes": 3, "trials_per_node": 2, "image": "a:1", "volume_claim": "runs"}),
        ("slurm", {"account": "a", "partition": "p", "time_limit": "1:00:00", "venv": "venv"}),
        ("aws", {"run": "s3://runs/a", "region": "eu-west-1", "machine": "m5.large"}),
        ("gcp", {"run": "s3://runs/a", "project": "p"}),
    ],
)
def test_launch_files(target, options, tmp_path):
    commands = qatune.launch_files(target, SHORT, tmp_path / "launch", **options)
    assert {type(command) for command in commands} == {str}
    assert (tmp_path / "launch/spec.yaml").is_file()


def test_the_documented_methods_of_an_observer():
    shown = dict(re.findall(r"^\| `Observer\.(\w+)\((.*?)\)`", PAGE, re.MULTILINE))
    methods = inspect.getmembers(qatune.Observer(), inspect.ismethod)
    assert shown == {name: ", ".join(inspect.signature(each).parameters) for name, each in methods}
