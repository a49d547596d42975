"""Distributions as Ray Tune, Weights & Biases and Optuna write them, and what to write instead."""

import math
import re
from typing import Any

from search_spaces.showing import show_exactly

# By their name in lower case, with no underscores. One that begins with q draws in steps.
_KINDS = {
    "choice": ("choice", "choices", "categorical", "values", "gridsearch", "grid", "options"),
    "uniform": ("uniform", "quniform", "float"),
    "log": ("log", "loguniform", "qloguniform", "loguniformvalues", "qloguniformvalues"),
    "int": ("int", "randint", "qrandint", "intuniform", "integer"),
    "log_int": ("logint", "lograndint", "qlograndint", "intloguniform"),
}
_ENDS = (("min", "max"), ("low", "high"), ("lower", "upper"))
_CALL = re.compile(r"(?:\w+\.)*(\w+)\(.*\)")


def our_kind(name: object) -> str | None:
    """Our name for another tool's distribution, such as `log` for `tune.loguniform`."""
    plain = re.sub(r"^.*\.|suggest|distribution|[_ -]", "", str(name).lower())
    return next((kind for kind, names in _KINDS.items() if plain in names), None)


def hint_for_call(value: Any) -> str:
    """For Python that was pasted in as a value: `tune.loguniform(1e-5, 1e-2)`. Otherwise empty."""
    call = _CALL.fullmatch(value) if isinstance(value, str) else None
    kind = call and our_kind(call[1])
    ends = "a, b" if kind == "choice" else "low, high"
    return f"Did you mean {{{kind}: [{ends}]}}?" if kind else ""


def hint_for_mapping(given: dict[str, Any]) -> str:
    """For a distribution in several keys, as a sweep of W&B has it. Empty if it is not one."""
    if "value" in given:
        return f"Did you mean {show_exactly(given['value'])}, without `value`?"
    listed = next((given[key] for key in ("values", "choices") if key in given), None)
    if isinstance(listed, list):
        return _hint("choice", listed)
    ends = next(([given[low], given[high]] for low, high in _ENDS if {low, high} <= set(given)), [])
    if not ends or not all(type(end) in (int, float) for end in ends):
        return ""
    name = given.get("distribution", given.get("type"))
    if name in ("log_uniform", "q_log_uniform") and ends[0] <= 0 and ends[1] < 100:
        ends = [float(f"{math.exp(end):.3g}") for end in ends]  # W&B takes these as logarithms
    whole = all(type(end) is int for end in ends)
    kind = our_kind(name) if name else "int" if whole else "uniform"
    if given.get("log") is True:
        kind = "log_int" if kind == "int" else "log"
    return _hint(kind, ends) if kind else ""


def _hint(kind: str, values: list[Any]) -> str:
    return f"Did you mean {{{kind}: [{', '.join(map(show_exactly, values))}]}}?"
