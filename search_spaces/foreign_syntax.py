"""Hints for distributions that are written as in Ray Tune, Weights & Biases or Optuna.

A wrong hint of `uniform` for a log range would silently search the wrong values. So a linear range
is suggested only when every part of what the user wrote is known to be linear.
"""

import difflib
import math
import re
from typing import Any

from search_spaces.display import show_exactly

# By their name in lower case, with no underscores. One that begins with q draws in steps.
_NAMES = {
    "choice": ("choice", "choices", "categorical", "values", "gridsearch", "grid", "options"),
    "uniform": ("uniform", "quniform", "float", "discreteuniform", "linear"),
    "log": ("log", "loguniform", "qloguniform", "loguniformvalues", "reciprocal", "geometric"),
    "int": ("int", "randint", "qrandint", "intuniform", "integer"),
    "log_int": ("logint", "lograndint", "qlograndint", "intloguniform", "intlog"),
}
_KIND_OF = {name: kind for kind, names in _NAMES.items() for name in names}
_LOG_FORM = {"uniform": "log", "int": "log_int"}
_ENDS = (("min", "max"), ("low", "high"), ("lower", "upper"))
_NAME_KEYS = ("distribution", "type", "space")
_NEUTRAL_KEYS = {"name", "q", "step", *(key for pair in _ENDS for key in pair)}
_OFF = ("false", "no", "off", "none", "0", "linear")
_CALL = re.compile(r"(?:\w+\.)*(\w+)\((.*)\)")


def our_kind(name: object) -> str | None:
    """Our name for another tool's distribution, such as `log` for `tune.loguniform`."""
    return _KIND_OF.get(_normalise(name))


def nearest_kind(name: object, argument: Any = None) -> str | None:
    """As `our_kind`, for a name that may be misspelt, or whose `argument` asks for a log scale."""
    plain = _normalise(name)
    close = difflib.get_close_matches(plain, _KIND_OF, n=1)
    kind = _KIND_OF[close[0]] if close else None
    if kind == "choice" and "log" not in plain:
        return kind
    # Typos of "log": "luniform", "oguniform", "qlgouniform".
    misspelt = plain not in _KIND_OF and re.search("^(q|int)?(l|.?og|ol|gl)", plain)
    if misspelt or re.search("log|exp|geom", plain) or _asks_for_log(argument):
        return "log_int" if kind in ("int", "log_int") else "log"
    return kind


def hint_for_call(value: Any) -> str:
    """A hint for pasted Python, such as `tune.loguniform(1e-5, 1e-2)`. Empty for anything else."""
    call = _CALL.fullmatch(value) if isinstance(value, str) else None
    if not call or not (our_kind(call[1]) or "log" in call[1].lower()):
        return ""
    # Optuna's first argument is the setting's name, and its `log` may be given by position.
    arguments = re.sub(r"""^\s*(name\s*=\s*)?(["']).*?\2""", "", call[2])
    kind = nearest_kind(call[1], arguments)
    return f"Did you mean {{{kind}: [{'a, b' if kind == 'choice' else 'low, high'}]}}?"


def hint_for_mapping(given: dict[str, Any]) -> str:
    """A hint for a distribution in several keys, as in a W&B sweep. Empty for anything else."""
    if "value" in given:
        return f"Did you mean {show_exactly(given['value'])}, without `value`?"
    listed = next((given[key] for key in ("values", "choices") if key in given), None)
    if isinstance(listed, list):
        return _hint(["choice"], listed)
    ends = next(([given[low], given[high]] for low, high in _ENDS if {low, high} <= set(given)), [])
    if not ends or not all(type(end) in (int, float) for end in ends):
        return ""
    name_key = next((key for key in _NAME_KEYS if key in given), None)
    name, whole = given.get(name_key or "name"), all(type(end) is int for end in ends)
    others = {key: value for key, value in given.items() if key not in {name_key, *_NEUTRAL_KEYS}}
    named = nearest_kind(name) if name_key else our_kind(name)
    kind = named or ("int" if whole else "uniform")
    if _asks_for_log(others):
        kind = _LOG_FORM.get(kind, kind)
    if name in ("log_uniform", "q_log_uniform") and ends[0] <= 0 and max(ends) < 100:
        ends = [float(f"{math.exp(end):.3g}") for end in ends]  # W&B takes these as logarithms
    elif kind == "log" and whole and type(given.get("q")) is int:
        kind = "log_int"
    unknown = (name_key and not our_kind(name)) or not all(map(_is_linear, others.values()))
    return _hint([_LOG_FORM[kind], kind] if unknown and kind in _LOG_FORM else [kind], ends)


def _normalise(name: object) -> str:
    return re.sub(r"^.*\.|suggest|distribution|[_ -]", "", str(name).lower())


def _is_linear(value: Any) -> bool:
    return str(value).lower() in _OFF or our_kind(value) in _LOG_FORM


def _asks_for_log(given: Any) -> bool:
    """Whether it holds the like of `log: true`, `scale: log`, `base: 10` or `log=True`."""
    if isinstance(given, dict):
        options = {k: v for k, v in given.items() if k != "name" and not _is_linear(v)}
        return "base" in options or _asks_for_log([*options, *options.values()])
    if isinstance(given, list):
        return any(map(_asks_for_log, given))
    text = re.sub(r"log\w*\s*=\s*(false|none|0)\b", "", str(given).lower())
    return bool(re.search("log|true", text)) or our_kind(text) == "log"


def _hint(kinds: list[str], values: list[Any]) -> str:
    listed = ", ".join(map(show_exactly, values))
    return f"Did you mean {' or '.join(f'{{{kind}: [{listed}]}}' for kind in kinds)}?"
