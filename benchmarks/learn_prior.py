"""Fit the prior of the search's score model to recorded learning curves, and write it as JSON.

It maximises the marginal likelihood of the curves, under a weak penalty for leaving `_START`.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

from benchmarks.record_curves import CURVES, DESIGN_TABLES, read_curves
from cluster.run.objective import Objective
from cluster.run.trial import Trial
from cluster.search.surrogate.cube import Cube
from cluster.search.surrogate.encoding import FEATURES, Encoder, Inputs
from cluster.search.surrogate.gaussian_process import GaussianProcess, Posterior
from cluster.search.surrogate.model import ScoreModel
from cluster.search.surrogate.observations import Observation
from cluster.search.surrogate.prior import SHIPPED_PRIOR, Prior
from cluster.search.surrogate.targets import targets
from cluster.spec.spec import load_spec

_START: dict[str, dict[str, float]] = {
    "rate": {
        "height": 1,
        "low": -2,
        "low_early": 0,
        "low_width": 1,
        "high": 1.5,
        "high_early": 0,
        "high_width": 1,
    },
    "weights": dict.fromkeys(FEATURES, 0),
    "early_weights": dict.fromkeys(FEATURES, 0),
    "covariance": {
        "smooth_sd": 0.3,
        "early_scale": 1,
        "rung_length": 2,
        "weight_sd": 0.1,
        "linear_sd": 0.1,
        "family_sd": 0.2,
        "seed_rung_length": 1,
        "rate_length": 2,
        "number_length": 1,
        "option_length": 1,
    },
}
# Not fitted, but about what repeated seeds show: 1.2 F1 at the end, and twice that early on. The
# likelihood would put most of the differences among good configs here, and a search would then
# learn little from its own scores.
_SEED_NOISE = {"seed_sd": 0.6, "seed_early_scale": 2.0}
_NAMES = [(part, name) for part, values in _START.items() for name in values]
_IS_POSITIVE = np.array([part == "covariance" or name.endswith("_width") for part, name in _NAMES])
_PENALTY_SD = np.array([0.15 if part.endswith("weights") else 0.5 for part, _ in _NAMES])
_CONFIGS_PER_SEARCH = 50  # a table is cut into searches of this size, which is also faster
_RUNGS = 3  # the last ones, as in a search with the default rungs


def _prior(steps: np.ndarray) -> Prior:
    start = np.array([_START[part][name] for part, name in _NAMES])
    values = np.where(
        _IS_POSITIVE, start * np.exp(steps * _PENALTY_SD), start + steps * _PENALTY_SD
    )
    parts: dict[str, dict[str, float]] = {part: {} for part in _START}
    for (part, name), value in zip(_NAMES, values.tolist(), strict=True):
        parts[part][name] = value
    parts["covariance"] |= _SEED_NOISE
    return Prior.model_validate(parts)


def _searches(table: str) -> Iterator[tuple[Encoder, Inputs, np.ndarray, int]]:
    spec, runs = load_spec(CURVES / f"{table}.yaml"), read_curves(table)
    rungs = max(([each["examples"] for each in run["evaluations"]] for run in runs), key=len)
    questions, cube = spec.data.validation_limit, Cube(spec.space)
    model = ScoreModel(cube, rungs[-_RUNGS:], 0, questions, _prior(np.zeros(len(_NAMES))))
    objective, observations = Objective("f1", "both", _RUNGS - 1, True), []
    for run in runs:
        trial = Trial.model_validate(
            run | {"evaluations": run["evaluations"][len(rungs) - _RUNGS :]}
        )
        curve = tuple(objective.curve(trial))
        observations.append(Observation(trial.number, cube.locate(trial.config), curve, not curve))
    for first in range(0, len(runs), _CONFIGS_PER_SEARCH):
        trials = observations[first : first + _CONFIGS_PER_SEARCH]
        found = targets([trial.curve for trial in trials])
        yield (
            model.encoder,
            model.inputs(trials, found.trial, found.rung, found.slopes),
            found.values,
            questions,
        )


def learn_prior(tables: Sequence[str], path: Path, iterations: int = 30) -> None:
    searches = [search for table in tables for search in _searches(table)]

    def loss(steps: np.ndarray) -> float:
        prior, total = _prior(steps), steps @ steps / 2
        for encoder, inputs, values, questions in searches:
            process = GaussianProcess(prior, encoder)
            total -= Posterior(process, process.defaults, inputs, values, questions).log_likelihood
        return total

    best = minimize(
        loss, np.zeros(len(_NAMES)), method="L-BFGS-B", options={"maxiter": iterations, "eps": 1e-5}
    )
    learned: dict[str, Any] = _prior(best.x).model_dump()
    rounded = {part: {k: round(v, 3) for k, v in each.items()} for part, each in learned.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(Prior.model_validate(rounded).model_dump_json(indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=DESIGN_TABLES, help="in benchmarks/curves/")
    parser.add_argument("--out", type=Path, default=SHIPPED_PRIOR)
    given = parser.parse_args()
    learn_prior(given.tables, given.out)
    print(given.out.read_text())


if __name__ == "__main__":
    main()
