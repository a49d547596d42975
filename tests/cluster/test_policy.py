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


@pytest.mark.parametrize("sampler", ["guided", "tpe", "random", "grid"])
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


@given(st.integers(1, 8), st.integers(0, 99), st.floats(0, 60))
def test_the_standings_keep_the_order_of_a_full_sort(workers, seed, moment):
    def loss(config):
        return None if config["train.lr"] > 2e-2 else round(distance_from_best_rate(config))

    simulation = Simulation({"trials": 25, "seed": seed, "sampler": "random"}, loss)
    seen = []
    simulation.watch = lambda ranked: seen.append(
        ranked == simulation.info.ranked(simulation.trials)
    )
    simulation.run(workers, until=moment)
    simulation.run(workers)
    assert len(simulation.trials) == len(seen) == 25
    assert all(seen)


@given(st.integers(1, 30), st.integers(1, 8), st.integers(0, 99))
def test_without_promotion_a_stopped_trial_stays_stopped(trials, workers, seed):
    search = {"trials": trials, "seed": seed, "sampler": "random", "promotion": False}
    simulation = Simulation(search | {"grace": 0.1})  # which is not a whole number of steps
    ranked = simulation.run(workers)
    assert simulation.starts == trials
    assert ranked[0].state == "completed"


def test_with_promotion_the_first_trial_waits_for_others():
    first = [{"train.lr": rate} for rate in (1e-3, 1e-2, 1e-1)]
    simulation = Simulation({"trials": 3, "first": first})
    assert simulation.run()[0].number == 0
    assert simulation.starts == 4


def test_a_trial_that_outscores_the_winner_with_less_training_is_finished():
    """The weak one runs to the end first, and time runs out with the strong one at a rung."""
    first = [{"train.lr": 0.5}, {"train.lr": 1e-3}]
    search = {"time": "10.5s", "first": first, "promotion": False}
    simulation = Simulation(search, lambda config: 30 * (config["train.lr"] > 0.1))
    winner = simulation.run()[0]
    assert (winner.number, winner.state) == (1, "completed")


def test_a_trial_that_barely_outscores_the_winner_does_not_overrun_the_time():
    first = [{"train.lr": 0.5}, {"train.lr": 1e-3}]
    search = {"time": "10.5s", "first": first, "promotion": False}
    simulation = Simulation(search, lambda config: 11 * (config["train.lr"] > 0.1))
    assert simulation.run()[0].number == 0
    assert simulation.trials[1].evaluations[0].f1 > simulation.trials[0].evaluations[-1].f1
    assert simulation.now < 12


def test_a_rung_that_time_would_not_reach_is_not_begun():
    first = [{"train.lr": rate} for rate in (1e-2, 1e-3)]
    simulation = Simulation({"time": "13s", "first": first, "promotion": False})
    simulation.run()
    assert simulation.trials[1].reason.startswith("Too little of the search's time")
    assert simulation.now <= 14


@pytest.mark.parametrize(("time", "done"), [("60s", True), ("40s", False)])
def test_with_time_to_spare_the_first_trial_does_not_wait_for_others(time, done):
    simulation = Simulation({"time": time, "sampler": "random"})
    simulation.run(until=9.5)
    assert (simulation.trials[0].state == "completed") == done
