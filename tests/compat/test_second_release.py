"""A project as commit dfec771, the second release, stored it, elsewhere. Never regenerate it.

Its data is a folder of Korean questions under three titles, some answered "N/A", so that today's
split, tokens, scoring rule and fingerprint all differ from the run's. `expected.json` holds what
that release gave: the validation ids, the answers, and the losses once every trial was finished.
"""

import json

import pytest

import qatune
from cluster.backends.in_process import InProcess
from cluster.workflows import searches
from trainables.storage import open_folder


@pytest.fixture
def project(copy_of):
    return copy_of("project")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "project/expected.json").read_bytes())


def resume(run, *overrides):
    return searches.resume(open_folder(run), InProcess(), qatune.Observer(), overrides=overrides)


def test_the_run_opens_whole(project):
    run = qatune.load_run(project / "run")
    assert run.record.notes == []
    for trial in run.trials:
        stored = json.loads((project / f"run/trials/{trial.number:04d}/trial.json").read_bytes())
        assert trial.model_dump(exclude_unset=True) == stored
    assert [trial.state for trial in run.trials] == ["completed", "stopped", "stopped"]
    assert "The retrained model" in run.report().read_text()


def test_its_trials_go_on_to_the_same_losses(project, expected, unsupervised):
    record = resume(project / "run", "search.scheduler=none")
    losses = [trial.evaluations[-1].loss for trial in record.trials]
    assert losses == pytest.approx(expected["final_losses"], abs=0.005)
    assert all(qatune.logs(project / "run", n).count("From step 0 ") == 1 for n in range(3))
    assert qatune.load_run(project / "run").winner.state == "completed"


def test_a_changed_answer_is_noticed(project):
    file = project / "questions/train.csv"
    file.write_bytes(file.read_bytes().replace(b",N/A\n", b",-\n", 1))
    with pytest.raises(qatune.InputError, match=r"data\.train .* has changed"):
        resume(project / "run")


def test_its_next_spec_has_the_same_validation_questions(project, expected):
    plan = qatune.check(qatune.load_run(project / "run").next_spec())
    assert [each.id for each in plan.data.validation_questions] == expected["validation_ids"]


def test_its_stored_next_spec_builds_on_the_moved_run(project, expected):
    plan = qatune.check(project / "run/next.yaml")
    assert [each.id for each in plan.data.validation_questions] == expected["validation_ids"]
    assert plan.spec.search.start_from == str(project / "run")


def test_retraining_finds_its_trainings_done(project, without_ray):
    trainings = sorted((project / "run/retraining/trials").rglob("state.safetensors"))
    before = json.loads((project / "run/best/result.json").read_bytes())
    result = qatune.retrain(project / "run", refit=False)
    assert sorted((project / "run/retraining/trials").rglob("state.safetensors")) == trainings
    assert result.validation["f1"] == before["validation"]["f1"]


@pytest.mark.parametrize("model", ["run/best", "export"])
def test_the_answers_are_the_same(project, expected, model):
    answers = qatune.predict(project / model, project / "test.csv", warn=lambda note: None)
    assert answers == expected["answers"]
