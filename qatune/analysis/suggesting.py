"""The spec to search next: ranges grown where the best value sat at an edge."""

import copy
import math
import re
from dataclasses import dataclass
from typing import Any

from cluster.run.trial import Trial
from qatune.analysis.evidence import Evidence
from qatune.analysis.selection import is_number
from search_spaces.distributions import Choice, Distribution, Range
from search_spaces.space import ONE_OF

_EDGE_SHARE = 0.1
_FEWEST_TRIALS = 3
# How far each setting may grow and be valid. Others are left as they are.
_COUNTS = ("hidden_size", "heads", "blocks", "layers", "modelling_layers", "modelling_blocks")
_COUNTS_TOO = ("convolutions", "kernel", "feedforward", "char_filters", "trained_words")
_LIMITS = {f"model.{name}": (1, math.inf) for name in _COUNTS + _COUNTS_TOO} | {
    "model.dropout": (0, 0.7),
    "train.lr": (1e-8, math.inf),
    "train.batch_size": (1, math.inf),
    "train.warmup_steps": (1, math.inf),
    "train.warmup_share": (1e-3, 0.9),
    "train.decay_share": (1e-2, 1),
    "train.weight_decay": (0, 1),
}


@dataclass(frozen=True)
class Edge:
    key: str
    name: str  # the key with its branch, as in "model[1].heads"
    value: Any
    domain: Distribution
    high: bool
    grown: Distribution


def edges(evidence: Evidence) -> list[Edge]:
    """The best trial's values that sit at an end of their range, where the range can grow."""
    if len(evidence.field(0)) < _FEWEST_TRIALS or (best := evidence.trials[0]).broken:
        return []
    found = []
    for key, leaf in evidence.space.best_variants(best.config)[0].leaves.items():
        value, marks = best.config.get(key), leaf.domain.landmarks()
        if key not in _LIMITS or not all(map(is_number, [value, *marks])) or len(set(marks)) < 2:
            continue
        scale = math.log if isinstance(leaf.domain, Range) and leaf.domain.log else float
        low, high, at = min(marks), max(marks), best.config[key]
        share = (scale(max(at, low)) - scale(low)) / (scale(high) - scale(low))
        if _EDGE_SHARE < share < 1 - _EDGE_SHARE or (
            isinstance(leaf.domain, Choice) and low < at < high
        ):
            continue
        grown = _grown(leaf.domain, share > 0.5, *_limits(key, evidence))
        if grown != leaf.domain:
            found.append(Edge(key, leaf.name, value, leaf.domain, share > 0.5, grown))
    return found


def next_spec(evidence: Evidence, run: str) -> dict[str, Any]:
    """It starts from this run's trials, so that none of them is trained again."""
    spec = copy.deepcopy(evidence.info.spec)
    for edge in edges(evidence):
        _put(spec, edge.name, edge.grown)
    _avoid_instability(spec, evidence)
    spec["search"] |= {"start_from": run, "first": [], "seed": spec["search"]["seed"] + 1}
    return spec


def _limits(key: str, evidence: Evidence) -> tuple[float, float]:
    low, high = _LIMITS[key]
    configs, examples = [trial.config for trial in evidence.trials], evidence.info.rungs[-1]
    # Half of what would fit, since warm-up and batch size may grow together.
    if key == "train.warmup_steps":
        high = examples // max(config["train.batch_size"] for config in configs) // 2
    elif key == "train.batch_size":
        high = examples // max(config["train.warmup_steps"] or 1 for config in configs) // 2
    elif key == "train.lr":
        high = min((t.config[key] for t in evidence.trials if t.unstable), default=high)
    elif key == "model.hidden_size":  # a smaller one must still suit the heads
        low = math.inf if any("model.heads" in config for config in configs) else 4
    return low, high


def _grown(domain: Distribution, upwards: bool, least: float, most: float) -> Distribution:
    low, high = min(domain.landmarks()), max(domain.landmarks())
    if isinstance(domain, Choice):
        new = 2 * high if upwards else low // 2 if type(low) is int else low / 2
        fits = new not in domain and (new <= most if upwards else new >= least)
        return Choice(tuple(sorted([*domain.options, new]))) if fits else domain
    step = math.ceil((high - low) / 2) if domain.integer else (high - low) / 2
    if upwards:
        high = max(high, _tidy(min(most, 3 * high if domain.log else high + step), domain))
    elif least < low:
        low = min(low, _tidy(max(least, low / 3 if domain.log else low - step), domain))
    return Range(low, high, domain.log, domain.integer)


def _avoid_instability(spec: dict[str, Any], evidence: Evidence) -> None:
    """End the learning rate's range at the first unstable rate above all that trained soundly."""
    sound = [t.config["train.lr"] for t in evidence.trials if t.evaluations and not t.broken]
    beyond = [
        t for t in evidence.trials if t.unstable and t.config["train.lr"] > max(sound, default=0)
    ]
    given = spec["train"].get("lr")
    for kind in given.keys() & {"log", "uniform"} if isinstance(given, dict) and beyond else ():
        (low, high), limit = given[kind], float(f"{min(map(_rate, beyond)):.2g}")
        given[kind] = [low if sound and low < limit else min(low, limit / 10), min(high, limit)]


def _rate(trial: Trial) -> float:
    return trial.config["train.lr"]


def _tidy(value: float, domain: Range) -> float:
    return int(value) if domain.integer else float(f"{value:.2g}")


def _put(spec: dict[str, Any], name: str, domain: Distribution) -> None:
    section, _, key = name.partition(".")
    holder = spec[section.partition("[")[0]]
    for branch in re.findall(r"\[(\d+)\]", section):
        holder = holder[ONE_OF][int(branch)]
    values = list(domain.landmarks())
    holder[key] = dict.fromkeys(holder[key], values)  # the same kind of distribution
