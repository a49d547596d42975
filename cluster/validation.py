"""Judging settings, with pydantic's errors put into a spec's words."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qa_models.registry import READERS
from qa_models.settings import Conflict
from search_spaces.distributions import KINDS, show
from search_spaces.errors import suggest
from search_spaces.rules import Problem
from search_spaces.space import Config
from search_spaces.tree import Node, nest
from trainables.config import TrainConfig

S = TypeVar("S", bound=BaseModel)


def read_section(kind: type[S], section: str, node: Node) -> S:
    """Validate a section that holds no distributions."""
    if not isinstance(node.value, dict | None):
        raise node.place.error(f"{section} must hold settings, as `key: value`.")
    try:
        return kind.model_validate(node.plain() or {})
    except ValidationError as error:
        problem = _problem(kind, section, error)
        raise node.nearest(tuple(problem.keys[0].split(".")[1:])).place.error(
            problem.message
        ) from None


def judge(config: Config, train_questions: int | None = None) -> Problem | None:
    """What is wrong with a trial's config. A length in epochs needs `train_questions`."""
    for key in config:
        if not re.fullmatch(r"(model|train)\.[^.]+", key):
            return Problem((key,), f"{key} is not a setting under model or train.")
    sections: dict[str, Any] = {"model": {}, "train": {}} | nest(config)
    name = sections["model"].get("name")
    if not isinstance(name, str) or name not in READERS:
        what = "is missing" if name is None else f"{name} is not a model"
        return Problem(("model.name",), f"model.name {what}. {suggest(name, READERS)}")
    problems = []
    kinds: dict[str, type[BaseModel]] = {"model": READERS[name], "train": TrainConfig}
    for section, kind in kinds.items():
        try:
            settings = kind.model_validate(sections[section])
            if isinstance(settings, TrainConfig) and train_questions:
                settings.check_warmup(train_questions)
        except ValidationError as error:
            problems.append(_problem(kind, section, error))
        except Conflict as conflict:
            problems.append(_conflict(conflict))
    return min(problems, key=lambda problem: problem.conflict, default=None)


def _conflict(conflict: Conflict) -> Problem:
    message = f"{conflict.keys[0]}: {conflict}."
    return Problem(conflict.keys, message, True, conflict.never, conflict.tolerated)


def _problem(kind: type[BaseModel], section: str, error: ValidationError) -> Problem:
    # A misspelt key also leaves the right one missing, and is the better thing to report.
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, Conflict):
        return _conflict(cause)
    name, value = str(detail["loc"][0]), detail["input"]
    key = f"{section}.{name}"
    if detail["type"] == "extra_forbidden":
        message = _unknown(kind, section, name)
    elif detail["type"] == "missing":
        message = f"is missing. Add it, or pass --set {key}=..."
    elif isinstance(value, dict) and value.keys() & set(KINDS):
        message = "cannot be searched: only settings under model and train can."
    elif detail["type"] == "literal_error":
        options = re.findall(r"'(\w+)'", detail["ctx"]["expected"])
        message = f"cannot be {show(value)}. {suggest(show(value), options)}"
    elif cause:
        message = f"{cause}."
    else:
        message = (
            f"{re.sub(r'^(Input|String) ', '', detail['msg']).split(',')[0]}, not {_shown(value)}."
        )
    return Problem((key,), f"{key} {message}")


def _unknown(kind: type[BaseModel], section: str, name: str) -> str:
    if section == "model":
        model = kind.model_fields["name"].default
        if owners := [each for each, config in READERS.items() if name in config.model_fields]:
            return f"is not a setting of {model}, only of {' and '.join(owners)}. Remove it."
    if section == "model" and name in TrainConfig.model_fields:
        return f"is not a setting. Did you mean train.{name}?"
    if section == "train" and any(name in config.model_fields for config in READERS.values()):
        return f"is not a setting. Did you mean model.{name}?"
    return f"is not a setting. {suggest(_OTHER_NAMES.get(name, name), kind.model_fields)}"


def _shown(value: Any) -> str:
    return f"{value!r:.60}" if isinstance(value, str | list | dict) else show(value)


# What other tools call our settings, too far off for a spelling match.
_OTHER_NAMES = {
    "learning_rate": "lr",
    "width": "hidden_size",
    "d_model": "hidden_size",
    "max_grad_norm": "clip",
    "num_samples": "trials",
}
