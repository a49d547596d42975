"""The spec to search next, which follows the audit's advice."""

import copy
import math
import re
from typing import Any

from cluster.run.trial import Trial
from qatune.analysis.audit.advice import Edge, rising_edges
from qatune.analysis.audit.first_configs import first_configs
from qatune.analysis.stats.evidence import Evidence
from search_spaces.distributions import Choice, Distribution, Range
from search_spaces.space import ONE_OF

# How far each setting may grow and be valid. Others are left as they are.
_SIZE_KEYS = ("hidden_size", "heads", "blocks", "layers", "modelling_layers", "modelling_blocks")
_MORE_SIZE_KEYS = ("convolutions", "kernel", "feedforward", "char_filters", "trained_words")
_LIMITS = {f"model.{name}": (1, math.inf) for name in _SIZE_KEYS + _MORE_SIZE_KEYS} | {
    "model.dropout": (0, 0.7),
    "train.lr": (1e-8, math.inf),
    "train.batch_size": (1, math.inf),
    "train.warmup_steps": (1, math.inf),
    "train.warmup_share": (1e-3, 0.9),
    "train.decay_share": (1e-2, 1),
    "train.weight_decay": (0, 1),
}


def widened_ranges(evidence: Evidence) -> list[tuple[Edge, Distribution]]:
    """Each rising edge whose range can be widened, with the wider range."""
    found = [
        (edge, _widened(edge.domain, edge.high, *_limits(edge.key, evidence)))
        for edge in rising_edges(evidence)
        if edge.key in _LIMITS
    ]
    return [(edge, widened) for edge, widened in found if widened != edge.domain]


def next_spec(evidence: Evidence, run: str) -> dict[str, Any]:
    """Build the next spec: wider ranges, no unstable learning rates, and configs to try first.

    It starts from this run's trials, which are not trained again.
    """
    spec = copy.deepcopy(evidence.info.spec)
    for edge, widened in widened_ranges(evidence):
        _set_domain(spec, edge.name, widened)
    _avoid_instability(spec, evidence)
    first = first_configs(evidence)
    spec["search"] |= {"start_from": run, "first": first, "seed": spec["search"]["seed"] + 1}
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


def _widened(domain: Distribution, upwards: bool, minimum: float, maximum: float) -> Distribution:
    low, high = min(domain.landmarks()), max(domain.landmarks())
    if isinstance(domain, Choice):
        new = 2 * high if upwards else low // 2 if type(low) is int else low / 2
        fits = new not in domain and (new <= maximum if upwards else new >= minimum)
        return Choice(tuple(sorted([*domain.options, new]))) if fits else domain
    step = math.ceil((high - low) / 2) if domain.integer else (high - low) / 2
    if upwards:
        high = max(high, _rounded(min(maximum, 3 * high if domain.log else high + step), domain))
    elif minimum < low:
        low = min(low, _rounded(max(minimum, low / 3 if domain.log else low - step), domain))
    return Range(low, high, domain.log, domain.integer)


def _avoid_instability(spec: dict[str, Any], evidence: Evidence) -> None:
    """Cap the learning rate's range at the first unstable rate above all the stable ones."""
    stable = [t.config["train.lr"] for t in evidence.trials if t.evaluations and not t.broken]
    beyond = [
        t for t in evidence.trials if t.unstable and t.config["train.lr"] > max(stable, default=0)
    ]
    given = spec["train"].get("lr")
    if not (isinstance(given, dict) and beyond):
        return
    for kind in given.keys() & {"log", "uniform"}:
        limit = min(map(_learning_rate, beyond))
        if stable:  # the rate at which training breaks lies anywhere in a wide gap, so take half
            limit = min(limit, max(2 * max(stable), math.sqrt(limit * max(stable))))
        (low, high), limit = given[kind], float(f"{limit:.2g}")
        given[kind] = [low if stable and low < limit else min(low, limit / 10), min(high, limit)]


def _learning_rate(trial: Trial) -> float:
    return trial.config["train.lr"]


def _rounded(value: float, domain: Range) -> float:
    return int(value) if domain.integer else float(f"{value:.2g}")


def _set_domain(spec: dict[str, Any], name: str, domain: Distribution) -> None:
    section, _, key = name.partition(".")
    holder = spec[section.partition("[")[0]]
    for branch in re.findall(r"\[(\d+)\]", section):
        holder = holder[ONE_OF][int(branch)]
    values = list(domain.landmarks())
    holder[key] = dict.fromkeys(holder[key], values)  # the same kind of distribution
