import random
from pathlib import Path
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces import SpecError
from search_spaces.distributions import Range
from search_spaces.space import Space, random_chooser
from search_spaces.tree import Node, Place


def space(**settings):
    return Space({"s": Node.of(settings, Place("here", Path()))})


BRANCHED = space(
    one_of=[{"name": "a", "x": {"choice": [1, 2]}}, {"name": "b", "y": {"int": [1, 3]}}],
    z={"choice": ["p", "q"]},
)


@given(st.integers(1, 50), st.integers(0, 500), st.booleans(), st.booleans(), st.randoms())
def test_samples_stay_in_their_range(low, span, log, integer, rng):
    kind = int if integer else float
    within = Range(kind(low), kind(low + span), log, integer)
    value = within.sample(rng)
    assert low <= value <= low + span
    assert type(value) is kind


def test_log_ranges_are_even_in_the_exponent():
    choose = random_chooser(random.Random(0))
    draws = [space(x={"log": [1e-5, 1e-1]}).draw(choose)["s.x"] for _ in range(2000)]
    assert 7e-4 < median(draws) < 1.4e-3


def test_a_branch_keeps_its_keys_to_itself():
    choose = random_chooser(random.Random(0))
    drawn = {tuple(sorted(BRANCHED.draw(choose))) for _ in range(50)}
    assert drawn == {("s.name", "s.x", "s.z"), ("s.name", "s.y", "s.z")}


def test_the_grid_lists_each_config_once():
    assert len({tuple(config.items()) for config in BRANCHED.grid()}) == BRANCHED.size() == 10


def test_locate_undoes_draw():
    for config in BRANCHED.grid():
        choices = BRANCHED.locate(config)
        assert BRANCHED.draw(lambda name, _, choices=choices: choices[name][1]) == config


@pytest.mark.parametrize(
    ("leaf", "message"),
    [
        ({"choice": []}, "empty"),
        ({"choice": [1, 1]}, "twice"),
        ({"uniform": [2, 1]}, r"empty. Did you mean \[1, 2\]"),
        ({"log": [0, 1]}, "above 0"),
        ({"int": [1.5, 3]}, "whole numbers"),
        ({"log_int": [1]}, r"takes \[low, high\]"),
        ({"choise": [1]}, "Did you mean choice"),
        ([1, 2], "To search it"),
    ],
)
def test_bad_distributions(leaf, message):
    with pytest.raises(SpecError, match=f"here: s.x.*{message}"):
        space(x=leaf)
