from collections import Counter
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cluster.simulation import Simulation, distance_from_best_rate


def states(trials):
    return Counter(trial.state for trial in trials)


@given(st.integers(1, 30), st.integers(1, 8), st.integers(0, 99), st.integers(2, 4))
def test_a_trial_budget_ends_with_the_best_fully_trained(trials, workers, seed, reduction):
    search = {"trials": trials, "seed": seed, "sampler": "random", "reduction": reduction}
    ranked = Simulation(search).run(workers)
    assert len(ranked) == trials
    assert set(states(ranked)) <= {"completed", "stopped"}
    assert ranked[0].state == "completed"
    assert ranked[0] is min(ranked, key=lambda trial: distance_from_best_rate(trial.config))


@given(st.floats(0.1, 60), st.integers(1, 8), st.integers(0, 99))
def test_a_time_budget_ends_with_a_winner_and_overruns_by_one_trial_at_most(time, workers, seed):
    simulation = Simulation({"time": f"{time:.2f}s", "seed": seed, "sampler": "random"})
    assert simulation.run(workers)[0].state == "completed"
    assert simulation.now <= time + 9.01


@given(st.floats(0, 40), st.integers(0, 99))
def test_an_interruption_changes_nothing(moment, seed):
    whole, cut = (Simulation({"trials": 12, "seed": seed, "sampler": "random"}) for _ in range(2))
    cut.run(until=moment)
    assert cut.run() == whole.run()


@pytest.mark.parametrize("loss", [distance_from_best_rate, lambda _: 1.0], ids=["spread", "tied"])
def test_most_trials_stop_early(loss):
    assert states(Simulation({"trials": 27, "sampler": "random"}, loss).run())["completed"] <= 7


def test_without_a_scheduler_all_finish():
    assert states(Simulation({"trials": 6, "scheduler": "none"}).run(2)) == {"completed": 6}


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_no_config_is_invalid_or_repeated(sampler):
    model = {"name": "qanet", "hidden_size": {"choice": [8, 9]}, "heads": {"int": [1, 4]}}
    train = {"lr": 1e-3, "warmup": {"choice": ["none", "linear"]}, "warmup_steps": {"int": [1, 2]}}
    ranked = Simulation({"trials": 99, "sampler": sampler}, model=model, train=train).run(3)
    pairs = Counter((t.config["model.hidden_size"], t.config["model.heads"]) for t in ranked)
    # Without a warm-up its length makes no difference, which leaves three schedules.
    assert pairs == dict.fromkeys([(8, 1), (8, 2), (8, 4), (9, 1), (9, 3)], 3)


def test_listed_configs_come_first_and_the_reference_is_trained_in_full():
    first = [{"train.lr": 0.01}, {"train": {"lr": 0.5}}]
    simulation = Simulation({"trials": 12, "first": first, "reference": {"train.lr": 0.9}})
    simulation.run()
    assert [trial.config["train.lr"] for trial in simulation.trials[:3]] == [0.9, 0.01, 0.5]
    assert [trial.state for trial in simulation.trials[:3:2]] == ["completed", "stopped"]


def late_trials(sampler, loss):
    runs = [Simulation({"trials": 40, "sampler": sampler, "seed": n}, loss) for n in range(3)]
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

    tpe, random = (states(late_trials(name, loss))["diverged"] for name in ("tpe", "random"))
    assert tpe < 0.7 * random
