"""The winner is the complete trial with the best prediction, wherever it is named or used."""

import math
import random

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from cluster.run.transfer_history import history_of
from tests.support.simulation import Simulation, distance_from_best_rate


class Lucky(Simulation):
    """Trial 0 is poor, but has the best last score on the few validation questions."""

    questions = 20

    def __init__(self, **search):
        super().__init__({"trials": 10, "first": [{"train.lr": 3e-4}]} | search, self.distance)

    @staticmethod
    def distance(config):
        return 2 * abs(math.log10(config["train.lr"] / 0.03))

    def advance(self, trial):
        self.record.checkpoints(trial).write("one", b"")
        seconds, report = super().advance(trial)
        if trial.number == 0 and report.progress.state == "completed":
            report.progress.evaluations[-1].f1 = 80.5  # the others end at 80 or less
        return seconds, report


@pytest.fixture(scope="module")
def lucky():
    simulation = Lucky(keep_checkpoints=1)
    simulation.run()
    assert simulation.trials[0].state == "completed"
    return simulation


def test_a_lucky_score_on_few_questions_does_not_win(lucky, tmp_path):
    winner, run = lucky.record.winner(), qatune.load_run(lucky.save(tmp_path / "run"))
    assert lucky.distance(winner.config) < 1
    assert run.winner.number == winner.number
    assert "Trial 0 scored better on validation" in str(run.table().attrs)
    assert run.table("predictions").predicted[0] == lucky.info.predictions[winner.number][0]

    name = run.to_optuna(tmp_path / "studies.db")
    study = optuna.load_study(study_name=name, storage=f"sqlite:///{tmp_path}/studies.db")
    exported = study.trials[study.user_attrs["winner"]]
    assert exported.params["train.lr"] == winner.config["train.lr"]
    assert exported.user_attrs["predicted"] > study.best_trial.user_attrs["predicted"]


def test_the_winner_keeps_its_checkpoint_and_is_what_later_searches_try_first(lucky):
    winner = lucky.record.winner()
    assert lucky.record.checkpoints(winner).has("one")
    first = history_of(lucky.record, ["train.lr"]).trials[0]
    assert first.config["train.lr"] == winner.config["train.lr"]


def test_predictions_that_lack_the_best_scoring_trial_do_not_rank(lucky):
    stale = {number: each for number, each in lucky.info.predictions.items() if number}
    assert lucky.info.model_copy(update={"predictions": stale}).ranked(lucky.trials)[0].number == 0


def test_a_resume_that_trains_nothing_keeps_a_winner_that_was_chosen_by_its_score():
    simulation = Lucky()
    simulation.run()
    simulation.info.predictions = {}
    assert simulation.run()[0].number == 0


def test_no_prediction_is_shown_far_above_a_dead_trials_scores_or_above_100(tmp_path):
    def loss(config):  # the others end at 99 to 100 F1
        return 67 if config["train.lr"] < 2e-5 else distance_from_best_rate(config) / 4 - 20

    simulation = Simulation({"trials": 16, "first": [{"train.lr": 1e-5}]}, loss)
    simulation.run()
    shown = qatune.load_run(simulation.save(tmp_path / "run")).table("predictions")
    assert len(shown) > 8
    assert shown.f1.min() > 80
    assert shown.predicted.between(90, 100).all()


@given(st.integers(2, 12), st.integers(1, 6), st.integers(0, 99))
def test_there_is_a_winner_without_promotion(trials, workers, seed):
    class Noisy(Simulation):
        questions = 2000

    search = {"trials": trials, "promotion": False, "seed": seed, "sampler": "random"}
    simulation = Noisy(search, lambda config: 6 * random.Random(str(config)).random())
    assert simulation.run(workers)[0].state == "completed"
