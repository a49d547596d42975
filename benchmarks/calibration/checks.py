"""Check the audit's claims, intervals and advice for one search against the ground truth."""

import itertools
from collections.abc import Sequence
from statistics import NormalDist, fmean, pstdev
from typing import Any

import numpy as np

from benchmarks.calibration.truth import MODEL, TRAIN, Truth
from cluster.run.record import RunRecord
from qatune.analysis.audit import advice
from qatune.analysis.audit.next_spec import widened_ranges
from qatune.analysis.stats.best_ranges import plateau
from qatune.analysis.stats.effects import Effect, effects
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.failure_rates import fragile_values
from qatune.analysis.tables import marginals, views
from search_spaces.space import Config

Cases = dict[str, list[float]]  # for each measure, the outcome of each case
Values = dict[str, list[Any]]  # by setting

MIN_GAIN_F1 = 0.25  # a smaller gain counts as none
_CROSSED = ("model.heads", "model.blocks")


def judge(record: RunRecord, truth: Truth) -> Cases:
    evidence = Evidence(record.info, record.info.ranked(record.trials))
    seeded = record.info.spec["search"]["seeds"] > 1
    checks = (_claims, _intervals, _seeds if seeded else _advice)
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
        cases["ideal"] = [ideal_power(evidence, truth)]
    return cases


def ideal_power(evidence: Evidence, truth: Truth) -> float:
    """The chance of finding the planted effect if its shape, the noise and all other effects were
    known. It goes by the last rung that every scored trial reached."""
    scored = evidence.scored_at(0)
    if not scored:
        return 0.0
    share = _share(evidence, min(len(trial.evaluations) for trial in scored) - 1)
    changed = (scored[0].config | {truth.planted: t.config[truth.planted]} for t in scored)
    trainings = len(scored) * evidence.info.spec["search"]["seeds"]
    signal = pstdev(truth.f1(config, share) for config in changed) * trainings**0.5
    needed = NormalDist().inv_cdf(1 - 0.025 / len(evidence.settings))
    return NormalDist().cdf(signal / truth.deviation - needed)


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


def _advice(evidence: Evidence, truth: Truth) -> Cases:
    """Each kind of advice, where it would gain nothing and where it would gain."""
    space = {key: _VALUES[key] for key in evidence.settings}
    winner = evidence.trials[0].config

    def top(values: Values, share: float = 1.0) -> Config:
        return best_config(truth, winner, space | values, share)

    best = truth.f1(top({}))
    advised = {(edge.key, edge.high) for edge, _ in widened_ranges(evidence)}
    gaining = {
        edge
        for edge, values in _BEYOND.items()
        if edge[0] in space and truth.f1(top({edge[0]: values})) - best >= MIN_GAIN_F1
    }
    # What the config that is truly best at each of the first two rungs is worth at the end.
    first, second = (truth.f1(top({}, _share(evidence, rung))) for rung in (0, 1))
    improvement = advice.predicted_improvement(evidence)
    outcomes = {
        "grace": (
            bool(advice.reversal(evidence)),
            evidence.stopped_any and second - first >= MIN_GAIN_F1,
        ),
        "trials": (bool(improvement and improvement.clear), best - truth.f1(winner) >= MIN_GAIN_F1),
    }
    cases = {
        "range, in vain": [bool(advised - gaining)],
        "range, gaining": [edge in advised for edge in gaining],
        "advice wasted": [edge not in gaining for edge in advised],
    }
    for name, (given, gains) in outcomes.items():
        cases[f"{name}, {'gaining' if gains else 'in vain'}"] = [given]
        cases["advice wasted"] += [not gains] if given else []
    return cases


def best_config(truth: Truth, start: Config, space: Values, share: float) -> Config:
    """The truly best config after `share` of the training.

    Only the rate and the kind of warm-up interact, so the others are taken one at a time.
    """
    config = dict(start)
    joint: list[str] = [key for key in ("train.warmup", "train.lr") if key in space]
    alone = [[key] for key in space if key not in joint]
    for keys in [joint, *alone]:
        options = itertools.product(*(space[key] for key in keys))
        changed = (config | dict(zip(keys, option, strict=True)) for option in options)
        config = max(changed, key=lambda each: truth.f1(each, share) - 100 * truth.breaks(each))
    return config


_VALUES: Values = {
    "model.heads": MODEL["heads"]["choice"],
    "model.blocks": [1, 2, 3, 4],
    "model.dropout": np.linspace(*MODEL["dropout"]["uniform"], 13).tolist(),
    "train.lr": np.geomspace(*TRAIN["lr"]["log"], 41).tolist(),
    "train.warmup": TRAIN["warmup"]["choice"],
    "train.warmup_share": TRAIN["warmup_share"]["log"],
}
_KEYS = list(_VALUES)
# What a range would gain by growing, for each setting and whether that is upwards.
_BEYOND: dict[tuple[str, bool], list[Any]] = {
    ("model.heads", True): [8],
    ("model.blocks", True): [5, 6],
    ("model.dropout", True): [0.45, 0.55],
    ("model.dropout", False): [0.0, 0.05],
    ("train.lr", True): [0.04, 0.06, 0.09],
    ("train.lr", False): [3.3e-5, 6e-5],
}
