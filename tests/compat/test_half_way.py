"""Work that commit 7a8624b left half done goes on. Never regenerate its files."""

import json
import shutil

import pytest
from ray import tune

import qatune

CAUSES = {
    0: ("collapsed", "no signal"),
    1: ("diverged", "rate too high"),
    2: ("failed", "RuntimeError"),
    3: ("out_of_memory", "too large"),
    4: ("collapsed", "rate too high"),
    5: ("collapsed", "rate too low"),
}


class Witness(qatune.Observer):
    """Keeps what it is handed, and each trial's state and step at that moment."""

    def __init__(self):
        self.changes, self.reports = [], []

    def planned(self, plan):
        self.plan = plan

    def started(self, record, budget):
        self.record, self.budget = record, budget

    def progressed(self, trial):
        self.reports.append((trial.number, trial.step))

    def changed(self, trial):
        self.changes.append((trial.number, trial.state, trial.step))


class Results(tune.Callback):
    def __init__(self):
        self.seen = []

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.seen.append((trial.config, result))


def causes(run):
    rows = run.table("failures").to_dict("records")
    return {row["first"]: (row["state"], row["cause"]) for row in rows}


def by_number(run):
    return {trial.number: trial for trial in run.trials}


@pytest.fixture(scope="module")
def resumed(stored, tmp_path_factory):
    folder = shutil.copytree(stored / "half-way-run", tmp_path_factory.mktemp("resumed") / "run")
    witness, results = Witness(), Results()
    return qatune.resume(folder, observer=witness, callbacks=[results]), witness, results


def test_the_run_opens_with_its_states_reasons_and_causes(stored):
    run = qatune.load_run(stored / "half-way-run")
    assert run.record.notes == []
    for trial in run.trials:
        kept = json.loads((run.folder / f"trials/{trial.number:04d}/trial.json").read_text())
        assert trial.model_dump(exclude_unset=True).items() >= kept.items()
    assert [trial.number for trial in run.trials] == [6, 7, 8, 0, 5, 4, 1, 2, 3]
    assert causes(run) == CAUSES
    assert {trial.number for trial in run.trials if trial.broken} == CAUSES.keys()
    assert {trial.number for trial in run.trials if trial.unstable} == {1, 4}
    assert "Traceback" in qatune.logs(run.folder, 2)
    assert qatune.status(run.folder).state == "interrupted"


@pytest.mark.slow
def test_the_run_goes_on_to_its_end(resumed, stored):
    run, _, _ = resumed
    before, after = by_number(qatune.load_run(stored / "half-way-run")), by_number(run)
    assert qatune.status(run.folder).state == "finished"
    assert sorted(after) == list(range(10))
    assert before[8].state == "interrupted"
    assert after[8].step > before[8].step > 0
    assert qatune.logs(run.folder, 8).count("From step 0 ") == 1
    for number, trial in before.items():
        assert after[number].evaluations[: len(trial.evaluations)] == trial.evaluations
    assert [after[number].reason for number in CAUSES] == [before[n].reason for n in CAUSES]
    assert causes(qatune.load_run(run.folder)) == CAUSES


@pytest.mark.slow
def test_what_an_observer_is_handed(resumed):
    run, witness, _ = resumed
    assert witness.plan.rungs == run.record.info.rungs
    assert len(witness.record.trials) == witness.budget.trials == 10
    assert (9, "running", 0) in witness.changes
    assert (9, by_number(run)[9].step) in witness.reports


@pytest.mark.slow
def test_what_a_tune_callback_is_handed(resumed):
    run, _, results = resumed
    trial = by_number(run)[9]
    config, result = [(c, r) for c, r in results.seen if c["trial"] == 9][-1]
    assert config["train.lr"] == trial.config["train.lr"]
    expected = {"step": trial.step, "examples": trial.examples, **trial.evaluations[-1].scores()}
    assert {key: result[key] for key in expected} == expected


@pytest.mark.slow
def test_the_retraining_goes_on_to_its_end(copy_of, without_ray):
    run, witness = copy_of("half-way-retraining"), Witness()
    assert qatune.status(run).state == "interrupted"
    result = qatune.retrain(run, top=2, seeds=2, refit=False, observer=witness)
    # Of the four trainings, the first was finished, and the second had reached step 15 of 45.
    assert min(witness.reports) == (1, 15)
    # A fifth, of the default config, is what the winner is now compared with.
    assert {number for number, step in witness.reports if step == 45} == {1, 2, 3, 4}
    assert [len(each["by_seed"]) for each in result.details["candidates"]] == [2, 2]
    assert qatune.status(run).state == "finished"
    answers = qatune.predict(result.folder, "synthetic:test:30")
    scores = result.details["by_seed"][result.details["seeds"].index(result.details["seed"])]
    assert qatune.evaluate("synthetic:test:30", answers).f1 == pytest.approx(scores["f1"])


def test_a_search_whose_configs_lack_newer_settings_is_extended(copy_of, without_ray):
    run = qatune.resume(copy_of("half-way-retraining"), trials=5)
    assert len(run.trials) == 5
    assert run.winner
