"""Check the audit's claims and intervals for one search against the ground truth."""

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from benchmarks.calibration.truth import MODEL, TRAIN, Truth
from cluster.run.record import RunRecord
from qatune.analysis.stats.best_ranges import plateau
from qatune.analysis.stats.effects import Effect, effects
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.failure_rates import fragile_values
from qatune.analysis.tables import marginals, views

Cases = dict[str, list[float]]  # for each measure, the outcome of each case
Values = dict[str, list[Any]]  # by setting

_CROSSED = ("model.heads", "model.blocks")


def judge(record: RunRecord, truth: Truth) -> Cases:
    evidence = Evidence(record.info, record.info.ranked(record.trials))
    seeded = record.info.spec["search"]["seeds"] > 1
    checks = (_claims, _intervals, _seeds) if seeded else (_claims, _intervals)
    return {name: cases for check in checks for name, cases in check(evidence, truth).items()}


def _share(evidence: Evidence, rung: int) -> float:
    return evidence.info.rungs[rung] / evidence.info.rungs[-1]


def _mean(evidence: Evidence, truth: Truth, place: Values, rung: int) -> float:
    """The true F1 if the trials of a rung all had the values of `place`."""
    changes = [dict(zip(place, each, strict=True)) for each in itertools.product(*place.values())]
    configs = [{key: t.config[key] for key in _KEYS} for t in evidence.scored_at(rung)]
    return fmean(truth.f1(a | b, _share(evidence, rung)) for a in configs for b in changes)


def _true_gap(evidence: Evidence, truth: Truth, effect: Effect, rung: int) -> float:
    better, worse = (
        _mean(evidence, truth, {effect.key: [value]}, rung)
        for value in (effect.better, effect.worse)
    )
    return better - worse


def _claims(evidence: Evidence, truth: Truth) -> Cases:
    rung, claims = evidence.rung, {}
    for key, effect in effects(evidence, rung).items():
        if effect.matters:
            claims[key] = effect, rung
        elif effect.verdict == "mattered early":
            claims[key] = effect.early, 0
    false = [k for k, (_, at) in claims.items() if not truth.has_effect(k, _share(evidence, at))]
    if {"train.lr", "train.warmup"} <= evidence.axes.keys():
        rows = marginals.at_best(evidence, "train.warmup", "train.lr", rung).rows
        if any(row["verdict"] == "worse" for row in rows) and not truth.has_effect(
            "train.warmup", 1
        ):
            false.append("train.warmup")
    cases = {"false effect": [bool(false or fragile_values(evidence))]}
    whole = (
        evidence.info.spec["model"]["blocks"] == MODEL["blocks"] or truth.planted != "model.blocks"
    )
    if not truth.flat and truth.planted in evidence.settings and whole:
        claim = claims.get(truth.planted)
        found = bool(claim) and _true_gap(evidence, truth, *claim) > 0
        cases |= {"found": [found], "found at the rung": [found and claim[1] == rung]}
    return cases


def _intervals(evidence: Evidence, truth: Truth) -> Cases:
    rung = evidence.rung

    def covered(keys: Sequence[str]) -> list[bool]:
        rows, groups = (
            marginals.by_keys(evidence, keys, rung).rows,
            marginals.grouped(evidence, keys),
        )
        return [
            row["estimate_low"]
            <= _mean(evidence, truth, marginals.place_of(keys, trials), rung)
            <= row["estimate_high"]
            for row, trials in zip(rows, groups.values(), strict=True)
            if "estimate" in row
        ]

    found = effects(evidence, rung)
    cases = {
        "marginal": [each for key in evidence.settings for each in covered([key])],
        "cell": covered(_CROSSED),
        "effect": [
            each.gap.low <= _true_gap(evidence, truth, each, rung) <= each.gap.high
            for each in found.values()
        ],
    }
    if {"train.lr", "train.warmup"} <= found.keys():
        surface = evidence.surface(rung)
        rates = surface.axes["train.lr"].points(13)

        def at(rate: float, **place: list[Any]) -> float:
            return _mean(evidence, truth, {"train.lr": [rate]} | place, rung)

        cases["at best rate"] = [
            row["estimate_low"]
            <= max(at(rate, **{"train.warmup": [row["train.warmup"]]}) for rate in rates)
            <= row["estimate_high"]
            for row in marginals.at_best(evidence, "train.warmup", "train.lr", rung).rows
        ]
        if found["train.lr"].matters:
            low, high = plateau(evidence, surface, "train.lr", rung).likely
            cases["plateau"] = [low <= max(surface.axes["train.lr"].points(41), key=at) <= high]
    return cases


def _seeds(evidence: Evidence, truth: Truth) -> Cases:
    rows = views.leaderboard(evidence, None).rows
    return {
        "gain": [
            row["gain_low"] <= truth.f1(row) - truth.f1(rows[0]) <= row["gain_high"]
            for row in rows[1:]
            if "gain" in row
        ]
    }


_KEYS = [f"model.{key}" for key in MODEL if key != "name"] + [f"train.{key}" for key in TRAIN]
