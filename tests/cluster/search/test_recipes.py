import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.search.recipes import recipe
from qa_models.readers.registry import READERS
from search_spaces.distributions import Choice, Range
from tests.support.simulation import Simulation
from trainables.state.config import TrainConfig

BOTH = {
    "name": None,
    "hidden_size": None,
    "one_of": [
        {"name": "bidaf", "hidden_size": {"choice": [8, 16]}},
        {"name": "transformer", "hidden_size": 12, "positions": {"choice": ["none", "distance"]}},
    ],
}


def tried(trials, **sections):
    simulation = Simulation({"trials": trials}, **sections)
    simulation.run()
    return [trial.config for trial in simulation.trials]


def test_each_branch_starts_with_its_recipe():
    bidaf, transformer = tried(2, model=BOTH, train={"one_of": [{"clip": 1}, {"clip": 2}]})
    assert (bidaf["model.hidden_size"], bidaf["train.lr"]) == (16, 0.3 / 16)
    assert (transformer["model.positions"], transformer["train.lr"]) == ("distance", 0.3 / 12)


def test_the_rate_fits_the_optimiser_that_the_recipe_picks():
    train = {"optimizer": {"choice": ["adamw", "adam", "muon"]}}
    (config,) = tried(1, model={"name": "bidaf", "hidden_size": 20}, train=train)
    assert (config["train.optimizer"], config["train.lr"]) == ("muon", 0.6 / 20)


def test_trials_that_start_before_any_score_span_the_rates():
    simulation = Simulation({"trials": 6}, model={"name": "bidaf", "hidden_size": 10})
    rates = sorted(trial.config["train.lr"] for trial in simulation.run(6))
    assert rates[0] < 0.03 / 50
    assert sum(0.003 < rate < 0.1 for rate in rates) >= 3


def test_a_wrong_recipe_is_left_behind():
    """The best rate is 0.001, a thirtieth of the recipe's."""
    simulation = Simulation({"trials": 70}, model={"name": "bidaf", "hidden_size": 10})
    assert 5e-4 < simulation.run()[0].config["train.lr"] < 2e-3


@pytest.mark.parametrize("name", READERS)
def test_a_recipe_names_only_real_settings(name):
    models = {f"model.{key}" for config in READERS.values() for key in config.model_fields}
    settings = models | {f"train.{key}" for key in TrainConfig.model_fields}
    assert recipe({"model.name": name}, 1).keys() <= settings


@pytest.mark.parametrize(
    "other", [{"train.init_from": "m"}, {"train.optimizer": "adadelta"}, {"train.decay": "noam"}]
)
def test_no_rate_is_known_where_it_means_something_else(other):
    assert "train.lr" not in recipe({"model.name": "bidaf"} | other, 1)


DOMAINS = [
    Choice((8, 32, None)),
    Choice(("a", "b")),
    Choice((True, False)),
    Range(1e-3, 2e-3, True, False),
    Range(0.0, 0.0, False, False),
    Range(0.0, 0.5, False, False),
    Range(1, 500, True, True),
    Range(0, 2, False, True),
]
VALUES = st.one_of(st.floats(0, 1e6), st.integers(0, 999), st.sampled_from([None, "a", "z", True]))


@given(st.sampled_from(DOMAINS), VALUES, st.integers(0, 999), st.sampled_from([0, 1]))
def test_a_value_near_another_stays_in_its_domain(domain, value, seed, spread):
    found = domain.near(value, random.Random(seed), spread)
    assert found in domain
    assert spread or value not in domain or found == value
