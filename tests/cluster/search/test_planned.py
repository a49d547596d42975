import random

import pytest

import qatune
from cluster.backends.budget_simulation import simulate_budget
from cluster.run.resume.overrides import amend
from cluster.search.rungs import RungResults
from cluster.spec.plan import make_plan
from tests.support.commands import tiny
from tests.support.simulation import Simulation, distance_from_best_rate


def timed(trainings, workers, **search):
    """A training takes 9 seconds."""
    simulation = Simulation({"time": 9 * trainings / workers, "sampler": "random"} | search)
    simulation.run(workers)
    return simulation


def completed(simulation):
    return [trial for trial in simulation.trials if trial.state == "completed"]


@pytest.mark.parametrize(("workers", "trainings"), [(1, 4), (1, 16), (8, 32), (64, 192)])
def test_it_ends_on_time_with_one_of_the_best_finished(workers, trainings):
    planned = timed(trainings, workers)
    assert len(planned.trials) > 3 * trainings
    assert planned.now <= planned.plan.spec.search.time + 0.01
    by_quality = sorted(planned.trials, key=lambda trial: distance_from_best_rate(trial.config))
    assert planned.record.winner() in by_quality[: max(3, len(by_quality) // 20)]
    assert len(completed(planned)) >= min(workers, trainings) / 4


def test_it_screens_more_configs_than_asha():
    assert len(timed(16, 1).trials) > 1.2 * len(timed(16, 1, scheduler="asha").trials)


def test_it_promotes_more_when_later_rungs_contradict_the_first():
    class Fickle(Simulation):
        def advance(self, trial):
            self.loss = lambda config: random.Random(f"{config}{len(trial.evaluations)}").random()
            return super().advance(trial)

    def promoted(kind):
        simulation = kind({"trials": 150, "sampler": "random"})
        simulation.run()
        doubt = RungResults(simulation.info.objective, simulation.trials).doubt
        return sum(len(trial.evaluations) > 1 for trial in simulation.trials), doubt

    (steady, no_doubt), (fickle, doubt) = promoted(Simulation), promoted(Fickle)
    assert (no_doubt, doubt) == (0, 1)
    assert 30 <= steady < 40 < fickle


def test_an_extended_search_screens_again_and_then_finishes():
    simulation = timed(8, 2)
    tried, finished = len(simulation.trials), len(completed(simulation))
    simulation.plan = make_plan(amend(simulation.record, None, 72, ()))
    simulation.run(2)
    assert len(simulation.trials) > 2.5 * tried
    assert len(completed(simulation)) > finished
    assert 100 < simulation.now <= 108.01


def test_a_better_config_wins_however_little_the_budget_is_extended():
    simulation = Simulation({"trials": 61, "sampler": "random"})
    simulation.run()
    simulation.loss = lambda config: -1 if config == simulation.trials[-1].config else 5
    simulation.plan = make_plan(amend(simulation.record, 62, None, ()))
    assert simulation.run()[0].number == 61


@pytest.mark.parametrize(("workers", "budget"), [(16, {"time": 36}), (1, {"trials": 200})])
def test_trials_that_are_held_back_keep_their_checkpoints(workers, budget):
    class Counting(Simulation):
        lost = promoted = 0

        def advance(self, trial):
            folder = self.record.checkpoints(trial)
            self.promoted += bool(trial.evaluations)
            self.lost += bool(trial.evaluations) and not folder.has("one")
            folder.write("one", b"")
            return super().advance(trial)

    simulation = Counting(budget | {"sampler": "random"}, lambda c: random.Random(str(c)).random())
    simulation.run(workers)
    assert simulation.promoted > 50
    assert simulation.lost < 0.1 * simulation.promoted


@pytest.mark.parametrize("budget", [{"trials": 27}, {"time": 100}, {"time": 600}])
def test_the_budget_simulation_predicts_the_search(budget):
    simulation = Simulation({"sampler": "random"} | budget)
    reached, seconds = simulate_budget(simulation.plan, 2, 9)
    simulation.run(2)
    really = [sum(len(trial.evaluations) > n for trial in simulation.trials) for n in range(3)]
    assert reached == pytest.approx(really, rel=0.3, abs=2)
    assert seconds == pytest.approx(simulation.now, rel=0.2)


def test_check_prints_the_plan():
    spec = tiny(train={"lr": {"log": [1e-3, 1e-2]}}, search={"trials": 27})
    assert qatune.check(spec).describe()["plan"].startswith("about 27 configs are tried, ")
    by_time = {"search": {"time": "20s"}}
    assert "--smoke" in qatune.check(spec | by_time).describe()["plan"]
    assert "trained to the end, in " in qatune.check(spec | by_time, smoke=True).describe()["plan"]
