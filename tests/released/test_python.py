"""The calls of `qatune`, and what they return."""

import inspect

import pytest

import qatune
from tests.commands import tiny
from tests.released.snapshot import arguments, assert_kept, members, shape

QUESTIONS = "synthetic:test:30"
SHORT = tiny(train={"steps": 9})


def assert_members(name, thing):
    assert_kept("python", name, members(thing))


def assert_shape(name, value):
    assert_kept("python", name, shape(value))


def test_the_names_and_their_arguments():
    offered = {name: getattr(qatune, name) for name in qatune.__all__}
    found = {k: "class" if inspect.isclass(v) else arguments(v) for k, v in offered.items()}
    assert_kept("python", "qatune", found)
    assert_members("Observer", qatune.Observer())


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
    assert_members("plan", qatune.check(SHORT))
    assert_members("plan.spec", plan.spec)
    assert_members("plan.smoke", plan.smoke)
    assert plan.rungs == [8, 24, 72]
    assert [0.01 <= config["train.lr"] <= 0.1 for config in plan.sample(2)] == [True, True]


def test_a_run(stored):
    run = qatune.load_run(stored / "format-1")
    assert isinstance(run, qatune.Run)
    assert_members("Run", run)
    assert_members("record", run.record)
    assert_members("record.info", run.record.info)
    assert_members("trial", run.winner)
    assert_members("evaluation", run.winner.evaluations[-1])
    assert_members("spell", run.winner.spells[-1])
    assert_members("point", run.history(run.winner)[-1])
    assert_members("finding", run.findings()[0])
    assert_shape("trial.summary()", run.winner.summary())
    assert_shape("evaluation.scores()", run.winner.evaluations[-1].scores())
    assert_shape("Run.rows()", run.rows())
    assert [trial.number for trial in run.trials] == [2, 1, 0]
    assert run.record.winner() == run.winner == run.trials[0]
    assert run.record.info.ranked(run.record.trials) == run.trials
    assert run.winner.at(0) == run.winner.evaluations[0]
    assert run.trials[-1].at(1) is None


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
    assert_members("status", status)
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
    assert_members("train()", result)
    assert_members("train().progress", result.progress)
    assert_shape("train().summary()", result.summary())
    assert (result.state, result.folder) == ("completed", tmp_path / "model")
    assert told[-1] == (result.progress, result.history, 9)


def test_a_retraining(copy_of):
    run = copy_of("format-1")
    result = qatune.retrain(run, {"train.steps": 9})
    assert_members("retrain()", result)
    assert_shape("retrain().details", result.details)
    assert result.folder == run / "best"
    assert result.validation.keys() & result.test.keys() >= {"em", "f1", "loss"}


def test_a_model_and_its_answers(stored):
    folder, context = stored / "format-1/best", "The mill opened in 1851."
    model = qatune.load_model(folder)
    found = model.answer("When did the mill open?", context)
    assert_members("load_model()", model)
    assert_members("answer()", found)
    assert found.answer == context[found.start : found.end] == "1851"
    answers = qatune.predict(folder, QUESTIONS)
    assert [type(answer) for answer in answers.values()] == [str] * 30
    assert_members("evaluate()", qatune.evaluate(QUESTIONS, answers))


def test_inspecting_data(tmp_path):
    (tmp_path / "vectors.txt").write_text("the 0.1 0.2\nmill 0.3 0.4\n")
    found = qatune.inspect_data(QUESTIONS, tmp_path / "rows.jsonl", tmp_path / "vectors.txt")
    assert_shape("inspect_data()", found)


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
