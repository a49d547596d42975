import numpy as np
import pytest

from cluster.search.surrogate.process import Inputs, Process, Weights


def test_it_learns_which_axis_matters():
    rng, nothing = np.random.default_rng(0), np.zeros(0)
    seen, new = (Inputs(rng.random((n, 6)) - 0.5, np.zeros((n, 0))) for n in (40, 200))
    model = Process(seen, np.sin(8 * seen.features[:, 0]), Weights(nothing, nothing), np.arange(6))
    assert np.abs(model.mean(new) - np.sin(8 * new.features[:, 0])).mean() < 0.15
    assert model.predict(seen)[1].mean() < model.predict(new)[1].mean()


@pytest.mark.parametrize("truth", [1, -1])
def test_a_hint_is_believed_until_the_scores_say_otherwise(truth):
    rng, weights = np.random.default_rng(0), Weights(np.ones(1), np.full(1, 0.6))
    seen = Inputs(np.zeros((30, 1)), rng.normal(size=(30, 1)))
    ends = Inputs(np.zeros((2, 1)), np.array([[0.0], [1.0]]))
    before = Process(Inputs(*(part[:0] for part in seen)), np.zeros(0), weights, np.arange(1))
    after = Process(seen, truth * seen.hints[:, 0], weights, np.arange(1))
    assert np.diff(before.mean(ends)) == 1
    assert np.diff(after.mean(ends)) == pytest.approx(truth, abs=0.1)
