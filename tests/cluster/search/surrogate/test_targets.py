import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cluster.search.surrogate.targets import targets

CURVES = st.lists(st.lists(st.integers(-50, 50).map(float), max_size=3), max_size=12)


@given(CURVES, st.integers(-99, 99))
def test_the_level_of_one_rung_against_another_counts_for_nothing(curves, shift):
    shifted = [[score + shift * rung for rung, score in enumerate(curve)] for curve in curves]
    assert targets(shifted).values == pytest.approx(targets(curves).values)
    assert np.isfinite(targets(curves).values).all()


@given(CURVES)
def test_a_trial_that_broke_is_no_better_than_any_other_at_the_first_rung(curves):
    found = targets([[], *curves])
    broke, *others = found.values[found.rung == 0]
    assert broke < 0
    assert all(broke <= other for other in others)


def test_a_target_gives_its_score_back():
    curves = [[9, 20], [8, 22], [7]]
    found = targets(curves)
    scores = np.take(found.best_scores, found.rung) + found.to_scores(found.values)
    assert scores == pytest.approx([9, 20, 8, 22, 7])
