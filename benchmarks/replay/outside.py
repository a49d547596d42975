"""Learning curves that others recorded, of other models on other tasks.

A folder holds `NAME.json` (the space, the tasks, and the metric's direction and fidelities) and
`NAME.jsonl.gz` (a line for each config of each task). docs/compute.md says where they come from.
"""

import gzip
import json
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from benchmarks.replay.table import Curve
from cluster.search.surrogate.cube import Cube
from cluster.spec.spec import load_spec
from qa_models import Reader, WordReaderConfig
from search_spaces.space import Config

_EXAMPLES = [320, 960, 2880, 8640]  # the rungs, at a 27th, a ninth, a third and all of a training


class Lcbench(Reader):
    """A placeholder reader with LCBench's settings. They have no defaults, and so no prior."""

    class Config(WordReaderConfig):
        batch_size: int
        learning_rate: float
        momentum: float
        weight_decay: float
        num_layers: int
        max_units: int
        max_dropout: float


class Taskset(Reader):
    class Config(WordReaderConfig):
        learning_rate: float
        beta1: float  # 1 - beta, which is searched in its logarithm
        beta2: float
        epsilon: float
        l1: float
        l2: float
        linear_decay: float
        exponential_decay: float


class OutsideTask:
    """A task of an outside table. Regret is 0 at its best config, and 100 at or below the
    median.
    """

    rungs = _EXAMPLES

    def __init__(self, table: str, about: dict[str, Any], rows: list[dict[str, Any]]) -> None:
        self.name = f"{table}/{rows[0]['task']}"
        flipped = {key for key, domain in about["space"].items() if "one_minus_log" in domain}
        space = {
            key: {"log": domain["one_minus_log"]} if key in flipped else domain
            for key, domain in about["space"].items()
        }
        model = {"name": f"{__name__}:{table.title()}"} | space
        self.spec = load_spec(
            {"data": {"train": "synthetic:a:9"}, "model": model, "train": {"examples": 8640}}
        )
        self._cube = Cube(self.spec.space)
        configs = [
            {f"model.{key}": 1 - v if key in flipped else v for key, v in row["config"].items()}
            for row in rows
        ]
        leaves = self.spec.space.variants[0].leaves
        for config in configs:  # rounding has left a few values just outside their range
            config |= {k: leaves[k].domain.near(v, Random(0), 0) for k, v in config.items()}
        self._points = np.array([self._cube.locate(config) for config in configs])
        self._curves = [_curve(*each, about) for each in zip(rows, configs, strict=True)]
        whole = [curve.f1[-1] for curve in self._curves if len(curve.f1) == len(_EXAMPLES)]
        finals = sorted([-math.inf] * (len(rows) - len(whole)) + whole)
        self.best, self._median = finals[-1], finals[len(finals) // 2]
        self.top = finals[int(0.95 * len(finals))]
        self.training_seconds = float(np.mean([row["cost"] for row in rows]))

    def trainer(self) -> Callable[[Config], Curve]:
        """For one search: a config gets the nearest row that this search has not had yet."""
        had = np.zeros(len(self._points))

        def curve(config: Config) -> Curve:
            row = (((self._points - self._cube.locate(config)) ** 2).sum(1) + had).argmin()
            had[row] += 100
            return self._curves[row]

        return curve

    def regret(self, curve: Curve) -> float:
        if len(curve.f1) < len(_EXAMPLES):
            return 100.0
        return min(100.0, 100 * (self.best - curve.f1[-1]) / (self.best - self._median))


def _curve(row: dict[str, Any], config: Config, about: dict[str, Any]) -> Curve:
    """A row as a curve. Its accuracy stands in for F1, or else -100 times its loss."""
    at = np.array(about["fidelity"]["at"])
    places = [abs(at / at[-1] - examples / _EXAMPLES[-1]).argmin() for examples in _EXAMPLES]
    values = [row["curve"][n] for n in places]
    values = values[: values.index(None)] if None in values else values
    seconds = [row["cost"] * at[n] / at[-1] for n in places]
    if about["direction"] == "max":
        return Curve([row["loss"][n] for n in places], values, seconds, 0.0, config)
    return Curve(values, [-100 * value for value in values], seconds, 0.0, config)


@cache
def outside_tasks(folder: Path, table: str, part: str) -> list[OutsideTask]:
    """The first, third, fifth... task are the "design" part, and the others the "report" part."""
    about = json.loads((folder / f"{table}.json").read_text())
    rows: dict[str, list[Any]] = {task: [] for task in list(about["tasks"])[part == "report" :: 2]}
    with gzip.open(folder / f"{table}.jsonl.gz", "rt") as lines:
        for row in map(json.loads, lines):
            if row["task"] in rows:
                rows[row["task"]].append(row)
    return [OutsideTask(table, about, each) for each in rows.values()]
