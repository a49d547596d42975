"""A table of recorded curves, interpolated so that any config of its space has a curve."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benchmarks.record_curves import CURVES, read_curves
from cluster.spec.spec import Spec, load_spec
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config

_NEIGHBOURS = 3
_WEIGHTS = (0.125, 0.25, 0.5, 1, 2, 4, 8)
_OTHER_BRANCH = 1e6


@dataclass(frozen=True)
class Curve:
    """A learning curve, with a value for each rung. Its scores end where it diverged."""

    loss: list[float]
    f1: list[float]
    train_seconds: list[float]
    validation_seconds: float  # of one validation
    config: Config  # what was trained, which may only be near to what was asked for
    test_f1: float | None = None  # at the end, on questions that no search sees

    @property
    def final_f1(self) -> float:
        """What a search is judged by: the test score, or else the last on validation."""
        if len(self.f1) < len(self.train_seconds):
            return 0.0
        return self.f1[-1] if self.test_f1 is None else self.test_f1


class Task(Protocol):
    """A space whose configs' learning curves are known."""

    name: str
    spec: Spec
    rungs: list[int]  # in examples
    top: float  # the final score at which the best 5% of configs begin
    training_seconds: float  # of the mean config

    def trainer(self) -> Callable[[Config], Curve]:
        """A function from config to curve, which replaces training during one search."""

    def regret(self, curve: Curve) -> float: ...


class Table:
    """A config gets the mean of its three nearest recorded ones, weighted by 1 / distance².

    So a recorded config gets its own curve, and one near it a similar curve. How much each setting
    counts in the distance is fitted by leaving one config out at a time, for scores and for costs.
    """

    def __init__(self, name: str) -> None:
        self.name, self.spec = name, load_spec(CURVES / f"{name}.yaml")
        runs = [run for run in read_curves(name) if not run["config"]["train.seed"]]
        whole = next(run for run in runs if run["state"] == "completed")["evaluations"]
        self.rungs: list[int] = [scores["examples"] for scores in whole]
        located = [self.spec.space.locate(run["config"]) for run in runs]
        self._domains = {name: pair[0] for choices in located for name, pair in choices.items()}
        self._unordered = np.array([isinstance(d, Choice) for d in self._domains.values()])
        self._branching = np.array([name.endswith("one_of") for name in self._domains])
        self._places = np.array([self._place(run["config"]) for run in runs])
        self._reached = [len(run["evaluations"]) for run in runs]
        self._loss = np.array(
            [self._scores(run, "loss", run["history"][0]["chance"]) for run in runs]
        )
        self._f1 = np.array([self._scores(run, "f1", 0.0) for run in runs])
        # Processor time, since runs shared their machine. Validation keeps its recorded share.
        seen = [run["history"][-1]["step"] * run["config"]["train.batch_size"] for run in runs]
        self._pace = np.array([run["cpu_seconds"] for run in runs]) / seen
        completed = [run for run in runs if run["state"] == "completed"]
        spent = [run["evaluations"][-1]["seconds"] / run["train_seconds"] - 1 for run in completed]
        self._validation_examples = float(np.median(spent)) * self.rungs[-1] / len(self.rungs)

        tested = any("test" in run for run in runs)
        self._test = (
            np.array([run.get("test", {}).get("f1", 0) for run in runs]) if tested else None
        )
        finals = self._f1[:, -1] if self._test is None else self._test
        self._score_weights, self.fidelity = self._fit(finals)
        self._cost_weights, _ = self._fit(np.log(self._pace))
        self.best, self.top = float(finals.max()), float(np.quantile(finals, 0.95))
        self.worst = float(finals.min())
        self.training_seconds = float(
            self._pace.mean() * (self.rungs[-1] + self._validation_examples)
        )

    def trainer(self) -> Callable[[Config], Curve]:
        return self.curve

    def regret(self, curve: Curve) -> float:
        return self.best - curve.final_f1

    def curve(self, config: Config) -> Curve:
        gaps = self._gaps(self._place(config))
        near, shares = _nearest(self._distances(gaps, self._score_weights))
        reached = self._reached[near[0]]
        loss, f1 = (shares @ scores[near, :reached] for scores in (self._loss, self._f1))
        test = None if self._test is None else float(shares @ self._test[near])
        near, shares = _nearest(self._distances(gaps, self._cost_weights))
        pace = float(shares @ self._pace[near])
        seconds = [pace * examples for examples in self.rungs]
        return Curve(
            loss.tolist(), f1.tolist(), seconds, pace * self._validation_examples, config, test
        )

    def _scores(self, run: dict[str, Any], metric: str, diverged: float) -> list[float]:
        scores = [each[metric] for each in run["evaluations"]]
        return scores + [diverged] * (len(self.rungs) - len(scores))

    def _place(self, config: Config) -> np.ndarray:
        located = self.spec.space.locate(config)
        return np.array(
            [_position(*located[name]) if name in located else 0 for name in self._domains]
        )

    def _gaps(self, place: np.ndarray) -> np.ndarray:
        gaps = self._places - place
        return np.where(self._unordered, (gaps != 0) / 4, gaps**2)

    def _distances(self, gaps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return gaps @ np.where(self._branching, _OTHER_BRANCH, weights**2)

    def _fit(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Each setting's weight, and the correlation of left-out values with their estimates."""
        gaps = np.array([self._gaps(place) for place in self._places])
        own = np.diag(np.full(len(values), np.inf))

        def estimates(weights: np.ndarray) -> np.ndarray:
            near, shares = _nearest(self._distances(gaps, weights) + own)
            return (values[near] * shares).sum(1)

        weights = np.ones(len(self._domains))
        for setting in [*range(len(weights))] * 3:
            options = [np.where(np.arange(len(weights)) == setting, w, weights) for w in _WEIGHTS]
            weights = min(options, key=lambda option: ((estimates(option) - values) ** 2).sum())
        return weights, float(np.corrcoef(estimates(weights), values)[0, 1])


def seed_deviation(name: str) -> float | None:
    """Of a config's test F1, pooled over those that the table has on several seeds."""
    by_config: dict[str, list[float]] = {}
    for run in read_curves(name):
        if "test" in run:
            config = str(run["config"] | {"train.seed": 0})
            by_config.setdefault(config, []).append(run["test"]["f1"])
    variances = [np.var(scores, ddof=1) for scores in by_config.values() if len(scores) > 1]
    return math.sqrt(np.mean(variances)) if variances else None


def _nearest(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    near = np.argsort(squares, -1)[..., :_NEIGHBOURS]
    shares = 1 / (np.take_along_axis(squares, near, -1) + 1e-12)
    return near, shares / shares.sum(-1, keepdims=True)


def _position(domain: Distribution, value: Any) -> float:
    if isinstance(domain, Choice):
        return domain.options.index(value)
    low, high, at = (math.log(x) if domain.log else x for x in (domain.low, domain.high, value))
    return (at - low) / (high - low) / (2 if domain.integer else 1)
