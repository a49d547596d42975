"""The verdict, and the findings that a short learning curve can get wrong."""

import shlex

import numpy as np
import pytest

import qatune
from qatune.analysis.audit.findings import _warmup_share
from qatune.analysis.audit.recommendation import Training
from tests.qatune.analysis.conftest import told
from tests.support.commands import invoke, invoke_json, spec_file, tiny
from tests.support.noisy import nothing, peak
from trainables.state import question_scores
from trainables.state.progress import Evaluation

RATE = {"lr": {"log": [1e-4, 1e-1]}}


@pytest.mark.parametrize(
    ("trials", "best", "is_done"), [(20, -3, True), (20, 0, False), (9, -3, False)]
)
def test_a_search_is_called_done_only_with_its_best_inside_and_enough_trials(
    search, trials, best, is_done
):
    verdict = search(trials, lambda c, _: peak(c, best), train=RATE, scheduler="none").verdict()
    assert ("More search would not help" in verdict.next.reason) == is_done
    assert ("lr (best at the top of its range)" in verdict.worth[-1]) == (best == 0)
    assert shlex.split(verdict.next.command)[:2] == ["qatune", "retrain"]


@pytest.mark.parametrize(
    ("rise", "kind"), [(30, "longer training"), (0, "retrain"), (-30, "retrain")]
)
def test_a_longer_training_is_advised_only_while_the_curve_rises(search, rise, kind):
    run = search(8, lambda _, share: rise * share, scheduler="none")
    assert run.verdict().next.kind == kind
    assert run.verdict().next.command.endswith("train.examples=1080") == (rise > 0)
    assert ("it overfits" in told(run)) == ("It fell from" in str(run.verdict())) == (rise < 0)


@pytest.mark.parametrize(
    ("epochs", "is_fine_tuning", "loss", "is_longer"),
    [(1, True, 1, True), (2, True, 1, False), (2, False, 1, True), (2, False, 3, False)],
)
def test_it_is_not_advised_where_it_would_overfit(epochs, is_fine_tuning, loss, is_longer):
    scores = [{"f1": 40, "loss": 2}, {"f1": 50, "loss": loss}]
    curve = [Evaluation(examples=1, step=1, seconds=1, em=0, **each) for each in scores]
    training = Training(curve, 400 * epochs, 400, epochs, is_fine_tuning, 100)
    assert (training.should_be_longer, training.needs_labels) == (is_longer, True)


def test_a_rate_that_every_trial_had_is_not_blamed(search):
    run = search(12, nothing, breaks=lambda config: config["model.heads"] == 4)
    assert "The rate alone does not explain that" in told(run)
    assert "from a learning rate" not in told(run)


def test_the_default_warmup_counts_for_its_length(search):
    trial = search(1, nothing, train={"steps": 900}).trials[0]
    assert _warmup_share(trial, trial.examples) == 0.05


def test_noise_includes_the_draw_of_the_questions(search):
    """All trials score alike, but each is right on other questions."""
    run, rng = search(12, nothing, scheduler="none"), np.random.default_rng(0)
    for trial in run.record.trials:
        trial.question_f1 = question_scores.pack(100 * rng.permutation(100 * [0, 1]))
        for scores in trial.evaluations:
            scores.f1 = 50
    assert "Noise is about 3." in told(run)  # 50 / √200
    assert "which may be luck" in told(run)
    assert run.verdict().scores[-1].interval == pytest.approx([43.1, 56.9], abs=0.1)


def test_an_unfinished_search_is_to_be_continued(simulate):
    verdict = qatune.load_run(simulate({"trials": 9}, until=3)).verdict()
    assert (verdict.next.kind, verdict.next.command.split()[1]) == ("resume", "resume")


@pytest.mark.slow
def test_the_verdict_fits_a_screen_and_its_commands_run(tmp_path, without_ray):
    train = {"steps": None, "epochs": 1.1, "lr": {"choice": [2e-3, 3e-3]}}
    spec = tiny(data={"train": "synthetic:train:100", "validation": 0.3}, train=train, search={})
    run = tmp_path / "run"
    searched = invoke("search", spec_file(tmp_path, spec), "--out", run).stdout
    assert searched.strip() == invoke("audit", run).stdout.strip()
    retrained = invoke(*shlex.split(searched.splitlines()[-1])[1:]).stdout
    assert retrained.strip() == invoke("audit", run).stdout.strip()
    assert max(len(each.strip().splitlines()) for each in (searched, retrained)) <= 12
    scores = invoke_json("audit", run)["verdict"]["scores"]
    assert [each["name"] for each in scores] == ["one default training", "the model"]
    assert f"{scores[0]['gain']:+.1f} F1" in retrained and f"{run}/best" in retrained
    assert "Against the default config" in " ".join(invoke("audit", run, "--all").stdout.split())
    advice = shlex.split(retrained.splitlines()[-1].replace("FILE", "synthetic:train:300"))
    assert "saved in" in invoke(*advice[1:]).stdout


@pytest.mark.slow
def test_the_advice_builds_on_the_last_retraining(tmp_path, without_ray):
    train = {"steps": None, "epochs": 1, "lr": {"choice": [1e-5, 2e-5]}}  # which learn nothing
    run = qatune.search(tiny(data={"train": "synthetic:train:100"}, train=train), tmp_path / "run")
    given = {"data.train": "synthetic:train:200", "train.lr": 3e-5, "train.epochs": 2}
    qatune.retrain(run.folder, given, trial=1, baseline=False)
    verdict = qatune.load_run(run.folder).verdict()
    assert "lr=3e-05" in verdict.result and "learned from all 200" in verdict.next.reason
    flags = "--trial=1 --set=train.lr=3e-05 --set data.train=FILE --set train.epochs=2"
    assert verdict.next.command.endswith(f"{run.folder} {flags}")
