from collections import Counter
from statistics import median

from tests.support.simulation import Simulation, distance_from_best_rate


def late_trials(sampler, loss):
    runs = [Simulation({"trials": 40, "sampler": sampler, "seed": n}, loss) for n in range(6)]
    return [trial for run in runs for trial in run.run() if trial.number >= 20]


def test_tpe_closes_in_on_the_best():
    tpe, random = (
        median(
            distance_from_best_rate(t.config) for t in late_trials(name, distance_from_best_rate)
        )
        for name in ("tpe", "random")
    )
    assert tpe < 0.6 * random


def test_tpe_learns_to_avoid_divergence():
    def loss(config):
        return None if config["train.lr"] > 3e-3 else distance_from_best_rate(config)

    tpe, random = (
        Counter(t.state for t in late_trials(name, loss))["diverged"] for name in ("tpe", "random")
    )
    assert tpe < 0.8 * random
