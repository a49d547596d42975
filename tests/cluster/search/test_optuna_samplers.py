"""Optuna's own samplers, in place of the default."""

from collections import Counter
from dataclasses import replace
from statistics import median

import optuna
import pytest

import qatune
from tests.support.commands import tiny
from tests.support.simulation import Simulation, distance_from_best_rate


def late_trials(sampler, loss, seeds=4):
    runs = [Simulation({"trials": 32, "sampler": sampler, "seed": n}, loss) for n in range(seeds)]
    return [trial for run in runs for trial in run.run() if trial.number >= 20]


@pytest.mark.parametrize(("sampler", "seeds"), [("tpe", 4), ("cmaes", 4), ("gp", 1)])
def test_it_closes_in_on_the_best(sampler, seeds):
    trials = late_trials(sampler, distance_from_best_rate, seeds)
    assert {trial.proposer for trial in trials} == {sampler}
    # Random search has a median of 1.
    assert median(distance_from_best_rate(trial.config) for trial in trials) < 0.6


def test_tpe_learns_to_avoid_divergence():
    def loss(config):
        return None if config["train.lr"] > 3e-3 else distance_from_best_rate(config)

    tpe, random = (
        Counter(t.state for t in late_trials(name, loss))["diverged"] for name in ("tpe", "random")
    )
    assert tpe < 0.8 * random


def test_the_callers_sampler_sees_a_real_study_of_the_run():
    class Halving(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            self.study = study
            return 0.1 / 2**trial.number

    simulation, sampler = Simulation({"trials": 8}), Halving()
    simulation.plan = replace(simulation.plan, sampler=sampler)
    simulation.run()
    rates = [trial.config["train.lr"] for trial in simulation.trials]
    assert rates == pytest.approx([0.1 / 2**n for n in range(8)])
    assert {trial.proposer for trial in simulation.trials} == {"Halving"}
    assert [trial.params["train.lr"] for trial in sampler.study.trials] == pytest.approx(rates)
    assert sampler.study.best_trial.number in (5, 6)


def test_what_is_no_sampler_is_refused_before_a_run_is_made(tmp_path):
    with pytest.raises(qatune.InputError, match="is not an Optuna sampler"):
        qatune.search(tiny(), tmp_path / "run", sampler="tpe")
    assert not (tmp_path / "run").exists()
