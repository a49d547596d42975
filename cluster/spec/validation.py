"""Judging settings, with pydantic's errors put into a spec's words."""

import re
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cluster.spec.origins import saved_settings
from qa_models.errors import InputError
from qa_models.registry import READERS, config_class, is_reader, reader_names
from qa_models.settings import Conflict
from search_spaces.distributions import KINDS, show
from search_spaces.errors import suggest
from search_spaces.rules import Problem
from search_spaces.space import Config
from search_spaces.tree import Node, nest
from trainables.config import TrainConfig, TrialConfig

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
    if not is_reader(name):
        what = "is missing" if name is None else f"{name} is not a model"
        return Problem(("model.name",), f"model.name {what}. {suggest(name, reader_names())}")
    try:
        kinds: dict[str, type[BaseModel]] = {"model": config_class(name), "train": TrainConfig}
    except InputError as error:
        return Problem(("model.name",), f"model.name {error}")
    problems, valid = [], dict[str, Any]()
    for section, kind in kinds.items():
        try:
            valid[section] = settings = kind.model_validate(sections[section])
            if isinstance(settings, TrainConfig) and train_questions:
                settings.check_warmup(train_questions)
        except ValidationError as error:
            problems.append(_problem(kind, section, error))
        except Conflict as conflict:
            problems.append(_conflict(conflict))
    if problems:
        return min(problems, key=lambda problem: problem.conflict)
    return _start_problem(TrialConfig(**valid))


def _start_problem(config: TrialConfig) -> Problem | None:
    """What keeps a config from starting with its saved model's or its encoder's weights."""
    model, saved = config.model, config.train.init_from
    key = "train.init_from" if saved else "model.encoder"
    try:
        ours = model.model_dump()
        for name, value in saved_settings(saved).items() if saved else ():
            if name not in model.ADJUSTABLE and ours.get(name) != value:
                raise Conflict(
                    f"the model in {saved} has {show(value)}, and its weights do not fit "
                    f"{show(ours.get(name))}. A setting that the spec leaves out is that of the "
                    "first saved model, so all must be of one shape",
                    (f"model.{name}", key),
                )
        if config.start:
            model.check_against(config.start)
    except InputError as error:
        return Problem((key,), f"{key}: {error}")
    except Conflict as conflict:
        return _conflict(conflict)
    return None


def _conflict(conflict: Conflict) -> Problem:
    message = f"{conflict.keys[0]}: {conflict}."
    return Problem(conflict.keys, message, True, conflict.never, conflict.tolerated)


def _problem(kind: type[BaseModel], section: str, error: ValidationError) -> Problem:
    # A misspelt key also leaves the right one missing, and is the better thing to report.
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, Conflict):
        return _conflict(cause)
    if not detail["loc"]:  # a rule of the user's own reader, raised as a plain ValueError
        return Problem((f"{section}.name",), f"{section}: {cause}.", conflict=True)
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
