import random

import pytest

import qatune
from cluster.backends.budget_simulation import simulate_budget
from cluster.run.resume.overrides import apply_overrides
from cluster.search.observer import Observer
from cluster.search.predictor import Predictor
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


@pytest.mark.parametrize(
    ("workers", "trainings"),
    [(1, 4), (1, 16), (8, 32), pytest.param(64, 128, marks=pytest.mark.slow)],
)
def test_it_ends_on_time_with_one_of_the_best_finished(workers, trainings):
    planned = timed(trainings, workers)
    assert len(planned.trials) > 2 * trainings
    assert planned.now <= planned.plan.spec.search.time + 0.01
    by_quality = sorted(planned.trials, key=lambda trial: distance_from_best_rate(trial.config))
    assert planned.record.winner() in by_quality[: max(3, len(by_quality) // 20)]
    assert sum(trial.seconds for trial in planned.trials) > 0.85 * 9 * trainings


def test_it_screens_more_configs_than_asha():
    def tried(scheduler):
        return sum(len(timed(16, 1, scheduler=scheduler, seed=seed).trials) for seed in range(3))

    assert tried("planned") > 1.3 * tried("asha")


def test_no_trial_stops_on_a_rung_that_cannot_tell_them_apart():
    class SlowToStart(Simulation):
        questions = 300

        def advance(self, trial):
            seconds, report = super().advance(trial)
            scores = report.progress.evaluations
            if len(scores) == 1:  # 10 to 12 F1, by luck
                scores[0].f1, scores[0].loss = 10 + 2 * random.Random(trial.number).random(), 9
            return seconds, report

    simulation = SlowToStart({"trials": 12}, lambda config: 8 * distance_from_best_rate(config))
    simulation.run(2)
    assert {len(trial.evaluations) for trial in simulation.trials} == {2, 3}


def first_promotion(simulation):
    """How many trials had been started when the first went past the first rung."""
    counts = []

    class Watcher(Observer):
        def changed(self, trial):
            if len(trial.evaluations) > 1:
                counts.append(len(simulation.trials))

    simulation.run(observer=Watcher())
    return counts[0]


@pytest.mark.parametrize(
    ("search", "started"),
    [
        ({"time": 9 * 16}, 18),
        ({"time": 9 * 2.5}, 7),  # which leaves the time of 1.8 trainings
        ({"time": 9 * 16, "sampler": "guided"}, 1),  # the recipe
        ({"time": 9 * 16, "promotion": False}, 1),
        ({"trials": 30}, 1),
    ],
)
def test_trials_wait_at_the_first_rung_only_while_that_costs_nothing(search, started):
    assert first_promotion(Simulation({"sampler": "random"} | search)) == started


def test_the_best_scores_go_on_even_if_the_model_gives_them_no_chance(monkeypatch):
    forecasts = Predictor.forecasts

    def hopeless(predictor):
        return [(t, each._replace(chance=0)) for t, each in forecasts(predictor)]

    monkeypatch.setattr(Predictor, "forecasts", hopeless)
    simulation = Simulation({"trials": 27, "sampler": "random"})
    simulation.run(4)
    by_quality = sorted(simulation.trials, key=lambda trial: distance_from_best_rate(trial.config))
    assert by_quality[0].state == "completed"
    assert all(len(trial.evaluations) > 1 for trial in by_quality[:3])


def test_a_good_model_is_fully_trained_early():
    simulation = Simulation({"time": 9 * 32})
    simulation.run(until=9 * 6)
    assert min(distance_from_best_rate(trial.config) for trial in completed(simulation)) < 0.5


def test_an_extended_search_screens_again_and_then_finishes():
    simulation = timed(8, 2)
    tried, finished = len(simulation.trials), len(completed(simulation))
    simulation.plan = make_plan(apply_overrides(simulation.record, None, 72, ()))
    simulation.run(2)
    assert len(simulation.trials) > 2.5 * tried
    assert len(completed(simulation)) > finished
    assert 100 < simulation.now <= 108.01


def test_a_better_config_wins_however_little_the_budget_is_extended():
    simulation = Simulation({"trials": 61, "sampler": "random"})
    simulation.run()
    simulation.loss = lambda config: -1 if config == simulation.trials[-1].config else 5
    simulation.plan = make_plan(apply_overrides(simulation.record, 62, None, ()))
    assert simulation.run()[0].number == 61


@pytest.mark.parametrize(("workers", "budget"), [(16, {"time": 36}), (1, {"trials": 200})])
def test_most_trials_that_are_promoted_have_kept_their_checkpoints(workers, budget):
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
    assert simulation.lost < 0.25 * simulation.promoted


@pytest.mark.parametrize("budget", [{"trials": 27}, {"time": 100}])
def test_the_budget_simulation_predicts_the_search(budget):
    simulation = Simulation(
        {"sampler": "random"} | budget, lambda c: 3 * random.Random(str(c)).random()
    )
    reached, seconds = simulate_budget(simulation.plan, 2, 9)
    simulation.run(2)
    really = [sum(len(trial.evaluations) > n for trial in simulation.trials) for n in range(3)]
    assert reached == pytest.approx(really, rel=0.4, abs=2)
    assert seconds == pytest.approx(simulation.now, rel=0.2)


def test_check_prints_the_plan():
    spec = tiny(train={"lr": {"log": [1e-3, 1e-2]}}, search={"trials": 27})
    assert qatune.check(spec).describe()["plan"].startswith("about 27 configs are tried, ")
    by_time = {"search": {"time": "20s"}}
    assert "--smoke" in qatune.check(spec | by_time).describe()["plan"]
    assert "trained to the end, in " in qatune.check(spec | by_time, smoke=True).describe()["plan"]
