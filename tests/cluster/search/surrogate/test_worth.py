import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cluster.search.surrogate.worth import worths

CURVES = st.lists(st.lists(st.integers(-50, 50).map(float), max_size=3), max_size=12)


@given(CURVES, st.integers(-99, 99))
def test_the_level_of_one_rung_against_another_counts_for_nothing(curves, shift):
    shifted = [[score + shift * rung for rung, score in enumerate(curve)] for curve in curves]
    assert worths(shifted).tolist() == worths(curves).tolist()
    assert np.isfinite(worths(curves)).all()


@given(CURVES)
def test_a_trial_that_broke_is_worth_less_than_any_other(curves):
    broke, *others = worths([[], *filter(None, curves)])
    assert all(broke < other for other in others)


def test_a_later_rung_reorders_those_that_reached_it():
    values = worths([[9, 1], [8, 2], [7], [0], [0], [0], [0]])
    assert values[1] > values[0] > values[2] > values[3] == 0
