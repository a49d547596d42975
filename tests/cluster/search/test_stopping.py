"""When a fit's search ends, on simulated trials of 9 seconds."""

import math
from statistics import fmean

import numpy as np

from cluster.backends.simulated import Simulated
from cluster.run.lease import Lease
from cluster.search.budget import Budget
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from cluster.search.state import SearchState
from cluster.search.stopping import StoppingRule
from tests.support.simulation import Simulation

BUDGET = 9 * 12


def searched(best_rate, seed, max_examples=math.inf):
    """The seconds that the search took, and the F1 that its winner lacks."""

    def loss(config):
        return 8 * math.log10(config["train.lr"] / best_rate) ** 2

    simulation = Simulation({"time": BUDGET / 2, "seed": seed}, loss)
    simulation.info.data["validation_questions"] = 1000
    backend = Simulated(simulation.advance, 2)
    driver = Driver(simulation.plan, simulation.record, Lease(), Observer(), lambda: backend.now)
    driver.stopping_rule = StoppingRule(lambda: BUDGET - backend.now, max_examples, 1)
    driver.resize(2)
    backend._run(driver)
    driver.close(ran_to_the_end=True)
    return backend.now, loss(simulation.record.winner().config)


def means(best_rate, **options):
    return map(
        fmean, zip(*(searched(best_rate, seed, **options) for seed in range(4)), strict=True)
    )


def test_it_ends_soon_if_the_recipe_is_right_and_later_if_it_is_wrong():
    right, lacking = means(0.3 / 8)
    wrong, lacking_then = means(0.3 / 8 / 100)
    assert right < BUDGET / 4
    assert wrong > right
    assert max(lacking, lacking_then) < 2


def test_it_goes_on_for_longer_if_a_longer_training_would_not_help():
    (short, _), (long, _) = means(0.3 / 8), means(0.3 / 8, max_examples=360)
    assert long > short


def test_a_trial_that_must_win_by_a_margin_is_worth_less():
    simulation = Simulation({"trials": 3})
    simulation.questions = 80
    simulation.run()
    predictor = SearchState(simulation.record, simulation.plan, Budget(None, None)).predictor
    free, held = (predictor.knowledge_gradient(1, m, np.random.default_rng(0)) for m in (0, 2))
    assert 0 <= held < free / 2
