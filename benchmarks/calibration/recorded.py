"""The audit on recorded trainings, whose noise is neither normal nor uniform."""

import math
from functools import cache
from random import Random
from typing import Any

from benchmarks.calibration.searches import play
from benchmarks.record_curves import DESIGN_TABLES, read_curves
from benchmarks.replay.table import Table
from cluster.run.record import RunInfo, RunRecord
from cluster.run.trial import Trial
from cluster.spec.settings import SearchSettings
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence
from search_spaces.space import Config

_DECOYS = {"train.decoy_level": {"choice": [1, 2, 4]}, "train.decoy_share": {"uniform": [0, 1]}}
_DRAWN = 40
_F1_NOISE, _LOSS_NOISE = 1.0, 0.05
_table = cache(Table)


def claims_on_recorded(numbers: range) -> dict[str, list[float]]:
    """Judge a draw of each table's trainings, with two more settings that training never saw."""
    tables = {name: read_curves(name) for name in DESIGN_TABLES}
    wholes = {name: _evidence(name, runs, Random(0)) for name, runs in tables.items()}
    alarms, agreements, loss_alarms = [], [], []
    for number in numbers:
        name, rng = DESIGN_TABLES[number % len(DESIGN_TABLES)], Random(number)
        evidence = _evidence(name, rng.sample(tables[name], _DRAWN), rng)
        claims = [each for each in effects(evidence, evidence.rung).values() if each.matters]
        alarms.append(any(each.key in _DECOYS for each in claims))
        whole = wholes[name].surface(evidence.rung)
        for each in (each for each in claims if each.key not in _DECOYS):
            agreements.append(whole.along(each.key, [each.better, each.worse]).best == 0)
        shifted = _evidence(name, rng.sample(tables[name], _DRAWN), rng, loss_shift=1)
        loss_alarms.append(effects(shifted, shifted.rung)["train.decoy_share"].matters)
    return {
        "Draws in which a decoy that moves only the loss is said to matter": loss_alarms,
        "Draws in which a decoy is said to matter": alarms,
        "Effects whose direction the F1 of the whole table bears out": agreements,
    }


def _evidence(
    name: str, runs: list[dict[str, Any]], rng: Random, loss_shift: float = 0
) -> Evidence:
    trials, spec = [], _table(name).spec.plain()
    for number, run in enumerate(runs):
        config = run["config"] | dict(
            zip(_DECOYS, (rng.choice([1, 2, 4]), rng.random()), strict=True)
        )
        scores = [{"step": 0, "seconds": 0, "em": 0} | each for each in run["evaluations"]]
        for each in scores:
            each["loss"] += loss_shift * config["train.decoy_share"]
        trials.append(Trial(number=number, config=config, state=run["state"], evaluations=scores))
    train = spec["train"] | {key.partition(".")[2]: domain for key, domain in _DECOYS.items()}
    info = RunInfo(
        created="",
        spec=spec | {"train": train, "search": SearchSettings().model_dump()},
        searched=[],
        versions={},
        rungs=_table(name).rungs,
    )
    info.searched = Evidence(info, []).space.searched_keys()
    return Evidence(info, info.ranked(trials))


class RecordedTask:
    """A table's interpolated curves are the truth, and a search sees them with fresh noise.

    A config outside the table counts as one that breaks.
    """

    def __init__(self, table: Table, number: int) -> None:
        self._table, self._number = table, number

    def f1(self, config: Config, share: float = 1.0) -> float:
        return self._table.curve(config).f1[self._rung(share)]

    def breaks(self, config: Config) -> bool:
        leaves = self._table.spec.space.best_variants(config)[0].leaves
        if any(leaf.searched and config[key] not in leaf.domain for key, leaf in leaves.items()):
            return True
        return len(self._table.curve(config).f1) < len(self._table.rungs)

    def scores(self, config: Config, share: float, seed: int) -> dict[str, float]:
        curve, at = self._table.curve(config), self._rung(share)
        noise = Random(f"{self._number} {share} {sorted(config.items())}").gauss
        f1, loss = curve.f1[at] + noise(0, _F1_NOISE), curve.loss[at] + noise(0, _LOSS_NOISE)
        return {"f1": f1, "em": 0, "loss": loss}

    def _rung(self, share: float) -> int:
        return self._table.rungs.index(round(share * self._table.rungs[-1]))


def recorded_search(number: int, trials: int) -> tuple[RunRecord, RecordedTask]:
    """A default search of a table. Up to the top 60% of the rate's range is cut off at random."""
    table = _table(DESIGN_TABLES[number % len(DESIGN_TABLES)])
    spec, task = table.spec.plain(), RecordedTask(table, number)
    low, high = spec["train"]["lr"]["log"]
    top = low * math.pow(high / low, Random(number).uniform(0.4, 1))
    spec["train"] = spec["train"] | {"lr": {"log": [low, float(f"{top:.2g}")]}}
    spec |= {"data": {"train": "synthetic:train:10000"}}
    return play(spec | {"search": {"trials": trials, "seed": number}}, task), task
