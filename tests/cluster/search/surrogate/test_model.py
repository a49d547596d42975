"""The score model on made-up curves, in a space whose recipe has a rate of 0.3 / 8."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from cluster.run.transfer_history import PastTrial, TransferHistory
from cluster.search.surrogate.acquisition import best_points
from cluster.search.surrogate.cube import Cube
from cluster.search.surrogate.model import ScoreModel
from cluster.search.surrogate.observations import Observation, Subset
from cluster.search.surrogate.prior import load_prior
from cluster.spec.spec import load_spec
from tests.support.commands import tiny

UNKNOWN = {key: {"uniform": [0.1, 0.9]} for key in ("beta1", "beta2", "weight_decay")}


def model_of(questions=1000, **train):
    cube = Cube(load_spec(tiny(train=train)).space)
    return ScoreModel(cube, [100, 300, 900], 0.5, questions, load_prior())


def observed(points, curves):
    return [Observation(n, *each) for n, each in enumerate(zip(points, curves, strict=True))]


def test_it_predicts_final_scores_from_the_first_rung_with_honest_deviations():
    model, points = model_of(**UNKNOWN), np.random.default_rng(0).random((40, 3))
    final = 30 + np.sin(5 * points[:, 0])
    curves = [(f - 10, f - 4, f) if n < 10 else (f - 10,) for n, f in enumerate(final)]
    trials = observed(points, curves)
    predictions = model.given(trials)
    means, deviations = predictions.final_scores(trials)
    assert np.corrcoef(means[10:], final[10:])[0, 1] > 0.9
    assert (abs(means - final) < 2 * deviations).mean() > 0.9
    assert deviations[:10].mean() < deviations[10:].mean()
    assert predictions.posterior.fitted.lengths.argmin() == 0


def test_the_kernel_is_fitted_with_the_true_gradient(monkeypatch):
    errors = []

    def checking(loss, start, **options):
        at = start + np.random.default_rng(0).normal(0, 0.3, len(start))
        errors.append(abs(loss(at)[1] - approx_fprime(at, lambda logs: loss(logs)[0], 1e-6)).max())
        return minimize(loss, start, **options)

    monkeypatch.setattr("cluster.search.surrogate.gaussian_process.minimize", checking)
    rng = np.random.default_rng(0)
    curves = [tuple(5 * rng.random(1 + n % 3)) for n in range(15)]
    model_of(**UNKNOWN).given(observed(rng.random((15, 3)), curves))
    assert errors == [pytest.approx(0, abs=1e-3)]


@pytest.mark.parametrize("sign", [1, -1])
def test_an_earlier_run_counts_only_while_the_scores_agree_with_it(sign):
    cube, rng = model_of(**UNKNOWN).cube, np.random.default_rng(0)

    def score(point):
        return 10 * np.sin(4 * point[0]) * np.cos(4 * point[1])

    past = [
        PastTrial(config=cube.choices(point), scores=[sign * score(point)] * 3)
        for point in rng.random((60, 3))
    ]
    earlier = [TransferHistory(run="", trials=past)]
    model = ScoreModel(cube, [100, 300, 900], 0.5, 1000, load_prior(), earlier)
    points, others = rng.random((10, 3)), rng.random((100, 3))
    posterior = model.given(observed(points, [(score(point),) for point in points])).posterior
    trust = posterior.weights.reshape(2, -1)[0].sum()
    assert (trust > 0.7) if sign > 0 else (trust < 0.3)  # it was 0.5 before any score
    predicted = posterior.mean(model.final_inputs(others))
    assert np.corrcoef(predicted, list(map(score, others)))[0, 1] > 0.6


def test_of_two_that_are_level_at_the_first_rung_the_lower_rate_leads():
    model = model_of(lr={"log": [1e-4, 1]})
    points = [model.cube.locate({"train.lr": rate}) for rate in (0.15, 0.02)]
    assert model.given(observed(points, [(5,), (5,)])).ranked[0].number == 1


def test_of_two_that_are_level_at_the_first_rung_the_longer_warm_up_leads():
    model = model_of(lr=0.02, warmup_share={"log": [0.01, 0.5]})
    points = [model.cube.locate({"train.warmup_share": share}) for share in (0.01, 0.3)]
    assert model.given(observed(points, [(5,), (5,)])).ranked[0].number == 1


def test_a_lead_on_more_questions_is_surer():
    def chance_of_the_second(questions):
        points = [np.full(3, 0.2), np.full(3, 0.8)]
        trials = observed(points, [(5, 7, 9), (4, 6, 8)])
        return model_of(questions, **UNKNOWN).given(trials).forecasts[1].chance

    assert chance_of_the_second(10_000) < 0.05 < 0.2 < chance_of_the_second(30) < 0.5


def test_predictions_do_not_depend_on_what_it_was_given_before():
    rng = np.random.default_rng(0)
    trials = observed(rng.random((30, 3)), [(score,) for score in rng.random(30)])
    used = model_of(**UNKNOWN)
    for count in range(1, 30):
        used.given(trials[:count])
    fresh = model_of(**UNKNOWN).given(trials).final_scores(trials)[0]
    assert used.given(trials).final_scores(trials)[0] == pytest.approx(fresh)


def test_it_looks_elsewhere_than_where_trials_are_running():
    model = model_of(**UNKNOWN)
    scored = observed([np.zeros(3), np.ones(3)], [(1,), (1,)])

    def picks(pending):
        rngs = map(np.random.default_rng, range(20))
        return np.array([best_points(model, scored, pending, rng)[0] for rng in rngs])

    alone = picks([])
    running = [Observation(2 + n, point, ()) for n, point in enumerate(alone[:5])]

    def distance(points):
        return np.linalg.norm(points[:, None] - alone[:5], axis=2).min(1).mean()

    assert distance(picks(running)) > distance(alone)


def test_the_subset_of_a_large_search_does_not_depend_on_earlier_calls():
    rng, subset = np.random.default_rng(0), Subset()

    def drawn(number):  # with many ties
        return Observation(number, None, tuple(rng.integers(30, size=rng.integers(4)).tolist()))

    trials = list(map(drawn, range(80)))
    for _ in range(300):
        changed = int(rng.integers(len(trials)))
        trials[changed] = drawn(changed)
        trials.append(drawn(len(trials)))
        chosen = subset.of(trials)
        assert chosen == Subset().of(trials)
    scored = sorted((t for t in trials if len(t.curve) > 1), key=lambda trial: -trial.curve[1])
    assert {*scored[:20], *trials[-30:]} <= set(chosen) and len(chosen) <= 3 * 20 + 30 + 40
