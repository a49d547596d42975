"""A search from models that already answer: untuned scores, the baseline and averaged weights."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

import qatune
from cluster.run.resume.overrides import stored_spec
from cluster.workflows import untuned
from cluster.workflows.retraining import averaging
from tests.support.commands import invoke, spec_file, tiny
from tests.support.unsupervised import trials_in_this_process
from trainables.state import question_scores

LABELS = "synthetic:labels:200"


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    """Two saved models that answer about equally well, and one that has hardly been trained."""
    folder, found = tmp_path_factory.mktemp("starts"), {}
    for name, steps in (("bad", 1), ("good", 100), ("close", 101)):
        spec = tiny(data={"test": None}, train={"steps": steps})
        found[name] = str(qatune.train(spec, folder / name).folder)
    return found


def fine_tuning(*models, **search):
    train = {"init_from": {"choice": list(models)}, "epochs": 1, "batch_size": 16}
    train["lr"] = {"log": [1e-4, 1e-2]}
    return {"data": {"train": LABELS}, "train": train, "search": {"trials": 3} | search}


@pytest.fixture(scope="module")
def searched(starts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    spec = spec_file(folder, fine_tuning(starts["bad"], starts["good"], scheduler="none"))
    with trials_in_this_process():
        return folder, invoke("search", spec, "--out", folder / "run")


@pytest.fixture
def run(searched, tmp_path, without_ray):
    return shutil.copytree(searched[0] / "run", tmp_path / "run")


def give_scores(run, by_trial):
    """Rewrite the trials' F1 on each question, and with that their final F1."""
    record = qatune.load_run(run).record
    for trial in record.trials:
        scores = by_trial.get(trial.number, [0] * 40)
        trial.question_f1 = question_scores.pack(scores)
        trial.evaluations[-1].f1 = sum(scores) / len(scores)
        record.save_trial(trial)
    return qatune.load_run(run)


def test_untuned_scores_come_first_and_the_hopeless_model_is_never_trained(searched, starts):
    folder, done = searched
    run = qatune.load_run(folder / "run")
    good, bad = run.record.info.untuned.values()
    assert list(run.record.info.untuned) == [starts["good"], starts["bad"]]
    assert (good.dropped, bad.dropped, good.sample_questions) == (False, True, 200)
    assert good.sample_f1 == pytest.approx(
        qatune.evaluate(LABELS, qatune.load_model(starts["good"])).f1
    )
    assert done.stderr.index("so it is not trained") < done.stderr.index("trial 0")
    assert {trial.config["train.init_from"] for trial in run.trials} == {starts["good"]}
    first = run.record.trials[0]
    assert (first.proposer, first.config["train.lr"]) == ("baseline", 5e-4)
    assert question_scores.unpack(first.question_f1).mean() == pytest.approx(
        first.evaluations[-1].f1, abs=0.5
    )


def test_a_resumed_search_keeps_the_model_out(run, searched, starts):
    spec = searched[0] / "spec.yaml"
    resumed = qatune.search(spec, run, {"search.trials": 6}, resume=True)
    assert [t.config["train.init_from"] for t in resumed.trials] == [starts["good"]] * 6
    assert stored_spec(resumed.record).starts() == [starts["bad"], starts["good"]]


def test_each_model_that_is_close_gets_the_usual_fine_tuning(starts, tmp_path, without_ray):
    run = qatune.search(fine_tuning(*starts.values(), trials=2), tmp_path / "run")
    tried = [(t.config["train.init_from"], t.config["train.lr"]) for t in run.record.trials]
    assert tried == [(name, 5e-4) for name in list(run.record.info.untuned)[:2]]
    assert run.record.info.dropped == [starts["bad"]]


def test_half_of_a_few_trials_are_left_to_tune_with(starts, tmp_path, without_ray):
    third = str(shutil.copytree(starts["good"], tmp_path / "third"))
    spec = fine_tuning(starts["good"], starts["close"], third, trials=4)
    trials = qatune.search(spec, tmp_path / "run").record.trials
    assert [trial.recipe for trial in trials] == [True, True, False, False]


def test_a_model_that_cannot_be_scored_costs_the_others_nothing(
    starts, tmp_path, without_ray, monkeypatch
):
    def predictions(plan, backend, configs, questions):
        if any(config["train.init_from"] == starts["close"] for config in configs):
            raise qatune.SearchFailed("a task failed")
        return real(plan, backend, configs, questions)

    real = untuned.untuned_predictions
    monkeypatch.setattr(untuned, "untuned_predictions", predictions)
    run = qatune.search(fine_tuning(starts["good"], starts["close"], trials=1), tmp_path / "run")
    assert list(run.record.info.untuned) == [starts["good"]]
    assert run.record.trials[0].proposer == "baseline"


@pytest.mark.parametrize("keeps", ["a grid", "search.first"])
def test_a_model_that_the_user_asks_for_is_not_dropped(starts, keeps, tmp_path, without_ray):
    spec = fine_tuning(starts["good"], starts["bad"], trials=2)
    spec["train"]["lr"] = 1e-3
    first = [{"train.init_from": starts["bad"]}]
    spec["search"] |= {"sampler": "grid"} if keeps == "a grid" else {"first": first}
    run = qatune.search(spec, tmp_path / "run")
    assert run.record.info.dropped == []
    assert starts["bad"] in {trial.config["train.init_from"] for trial in run.trials}


def test_the_baseline_is_the_reference_also_if_the_spec_lists_it(starts, tmp_path, without_ray):
    spec = fine_tuning(starts["good"], trials=2, first=[{"train.lr": 5e-4}], sampler="random")
    run = qatune.search(spec, tmp_path / "run")
    assert [trial.proposer for trial in run.record.trials] == ["baseline", "random"]


BASELINE = [100] * 20 + [0] * 20


@pytest.mark.parametrize(
    ("rival", "winner"),
    [
        ([0] * 8 + [100] * 24 + [0] * 8, 0),  # 10 F1 better, but it also loses 8 questions
        ([100] * 24 + [0] * 16, 1),  # 10 F1 better, and it loses none
    ],
)
def test_only_a_lead_beyond_noise_replaces_the_baseline(run, rival, winner):
    found = give_scores(run, {0: BASELINE, 1: rival})
    assert found.winner.number == winner
    assert ("not by more than noise" in found.findings()[0].text) == (winner == 0)
    assert qatune.retrain(run, refit=False).details["trial"] == winner


def test_the_users_choice_of_a_trial_holds(run):
    give_scores(run, {0: BASELINE})
    assert qatune.retrain(run, trial=2, refit=False).details["trial"] == 2


def saved_weights(folder):
    return load_file(folder / "weights.safetensors")


def checkpoint_weights(trial):
    (path,) = trial.glob("checkpoints/*/state.safetensors")
    return {key.removeprefix("reader/"): value for key, value in load_file(path).items()}


def favour_averages(monkeypatch, gain):
    """Make each further model in an average worth `gain` of loss."""
    validate = averaging._validate

    def shifted(trained, training):
        scores = validate(trained, training)
        return scores.model_copy(update={"loss": scores.loss - gain * len(training.others)})

    monkeypatch.setattr(averaging, "_validate", shifted)


def test_the_saved_average_is_the_mean_of_the_trials_and_has_its_own_score(run, monkeypatch):
    favour_averages(monkeypatch, 100)
    result = qatune.retrain(run, {"data.test": "synthetic:test:60"}, refit=False)
    assert sorted(result.details["averaged"]["trials"]) == [0, 1, 2]
    parts = [checkpoint_weights(trial) for trial in sorted((run / "trials").iterdir())]
    for key, saved in saved_weights(result.folder).items():
        torch.testing.assert_close(saved, torch.stack([part[key] for part in parts]).mean(0))
    model = qatune.load_model(result.folder)
    assert qatune.evaluate("synthetic:test:60", model).f1 == pytest.approx(result.test["f1"])
    assert "The average of trials 0, 1 and 2 scores" in " ".join(result.sentences())
    assert {each["against"] for each in result.details["baselines"]} == {"untuned", "reference"}
    assert result.details["compute"]["retraining_seconds"] == 0


def test_each_part_of_an_average_is_refitted_on_all_labels(run, monkeypatch):
    favour_averages(monkeypatch, 100)
    result = qatune.retrain(run)
    refits = [
        path.parent
        for path in run.glob("retraining/trials/*/trial.json")
        if not json.loads(path.read_text())["origin"]
    ]
    assert (len(refits), result.details["refit_questions"]) == (3, 200)
    parts = list(map(checkpoint_weights, refits))
    for key, saved in saved_weights(result.folder).items():
        torch.testing.assert_close(saved, torch.stack([part[key] for part in parts]).mean(0))


def test_an_average_that_validates_worse_is_not_taken(run, monkeypatch):
    favour_averages(monkeypatch, -100)
    result = qatune.retrain(run, refit=False)
    assert result.details["averaged"] is None
    own = checkpoint_weights(run / "trials" / f"{result.details['trial']:04d}")
    assert all(torch.equal(own[key], saved) for key, saved in saved_weights(result.folder).items())
