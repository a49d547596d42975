from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.search.observer import Observer
from cluster.search.rungs import RungResults
from tests.support.simulation import Simulation, distance_from_best_rate


def asha(search, *arguments):
    return Simulation(search | {"scheduler": "asha"}, *arguments)


def states(trials):
    return Counter(trial.state for trial in trials)


@pytest.mark.parametrize("loss", [distance_from_best_rate, lambda _: 1.0], ids=["spread", "tied"])
def test_most_trials_stop_early(loss):
    assert states(asha({"trials": 27, "sampler": "random"}, loss).run())["completed"] <= 7


def test_without_a_scheduler_all_finish():
    assert states(Simulation({"trials": 6, "scheduler": "none"}).run(2)) == {"completed": 6}


def test_listed_configs_come_first_and_the_reference_is_trained_in_full():
    first = [{"train.lr": 0.01}, {"train": {"lr": 0.5}}]
    simulation = asha({"trials": 12, "first": first, "reference": {"train.lr": 0.9}})
    simulation.run()
    assert [trial.config["train.lr"] for trial in simulation.trials[:3]] == [0.9, 0.01, 0.5]
    assert [trial.state for trial in simulation.trials[:3:2]] == ["completed", "stopped"]


@given(st.integers(1, 8), st.integers(0, 99), st.floats(0, 60))
def test_the_rung_results_keep_the_order_of_a_full_sort(workers, seed, moment):
    def loss(config):
        return None if config["train.lr"] > 2e-2 else round(distance_from_best_rate(config))

    simulation = asha({"trials": 25, "seed": seed, "sampler": "random"}, loss)
    simulation.run(workers, until=moment)
    rung_results = RungResults(simulation.info.objective, simulation.trials)
    assert rung_results.ranked() == simulation.info.ranked(simulation.trials)

    class Follower(Observer):
        """Keeps rung results up to date as the driver does, and compares them at every change."""

        looks = 0

        def changed(self, trial):
            if trial.state == "running":
                rung_results.watch(trial)
            rung_results.refresh()
            assert rung_results.ranked() == simulation.info.ranked(simulation.trials)
            for rung, trials in enumerate(rung_results.by_rung):
                stopped = [t for t in trials if t.state == "stopped" and not t.at(rung + 1)]
                assert rung_results.stopped_at[rung] == stopped
                assert rung_results.f1_by_rung[rung] == sorted(t.at(rung).f1 for t in trials)
            self.looks += 1

    earlier, follower = len(simulation.trials), Follower()
    simulation.run(workers, observer=follower)
    assert follower.looks >= 2 * (25 - earlier)


@given(st.integers(1, 30), st.integers(1, 8), st.integers(0, 99))
def test_without_promotion_a_stopped_trial_stays_stopped(trials, workers, seed):
    search = {"trials": trials, "seed": seed, "sampler": "random", "promotion": False}
    simulation = asha(search | {"grace": 0.1})  # which is not a whole number of steps
    ranked = simulation.run(workers)
    assert simulation.starts == trials
    assert ranked[0].state == "completed"


def test_with_promotion_the_first_trial_waits_for_others():
    first = [{"train.lr": rate} for rate in (1e-3, 1e-2, 1e-1)]
    simulation = asha({"trials": 3, "first": first})
    assert simulation.run()[0].number == 0
    assert simulation.starts == 4


def test_a_trial_that_outscores_the_winner_with_less_training_is_finished():
    """The weak one runs to the end first, and time runs out with the strong one at a rung."""
    first = [{"train.lr": 0.5}, {"train.lr": 1e-3}]
    search = {"time": "10.5s", "first": first, "promotion": False}
    simulation = asha(search, lambda config: 30 * (config["train.lr"] > 0.1))
    winner = simulation.run()[0]
    assert (winner.number, winner.state) == (1, "completed")


def test_a_trial_that_barely_outscores_the_winner_does_not_overrun_the_time():
    first = [{"train.lr": 0.5}, {"train.lr": 1e-3}]
    search = {"time": "10.5s", "first": first, "promotion": False}
    simulation = asha(search, lambda config: 11 * (config["train.lr"] > 0.1))
    assert simulation.run()[0].number == 0
    assert simulation.trials[1].evaluations[0].f1 > simulation.trials[0].evaluations[-1].f1
    assert simulation.now < 12


def test_a_rung_that_time_would_not_reach_is_not_begun():
    first = [{"train.lr": rate} for rate in (1e-2, 1e-3)]
    simulation = asha({"time": "13s", "first": first, "promotion": False})
    simulation.run()
    assert simulation.trials[1].reason.startswith("Too little of the search's time")
    assert simulation.now <= 14


@pytest.mark.parametrize(("time", "done"), [("60s", True), ("40s", False)])
def test_with_time_to_spare_the_first_trial_does_not_wait_for_others(time, done):
    simulation = asha({"time": time, "sampler": "random"})
    simulation.run(until=9.5)
    assert (simulation.trials[0].state == "completed") == done
