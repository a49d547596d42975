"""Validate settings, and turn pydantic's errors into messages about the spec."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cluster.spec.data_defaults import DataDefaults
from cluster.spec.model_sources import saved_settings
from cluster.spec.parsing.foreign_names import our_setting, our_value
from cluster.spec.parsing.hints import hint_for_key, readers_with
from cluster.spec.settings import Limits
from qa_models.errors import InputError
from qa_models.readers.registry import config_class, is_reader, reader_names
from qa_models.settings import NO_SIZE_LIMITS, Conflict
from search_spaces.display import show_exactly
from search_spaces.distributions import KINDS
from search_spaces.errors import suggest
from search_spaces.foreign_syntax import hint_for_call
from search_spaces.rules import Problem
from search_spaces.space import Config
from search_spaces.tree import Node, nest
from trainables.state.config import TrainConfig, TrialConfig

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


def judge(
    config: Config,
    train_questions: int | None = None,
    needs: DataDefaults | None = None,
    size_limits: bool = True,
) -> Problem | None:
    """The problem with a config, or None. Checking a length in epochs needs `train_questions`."""
    for key in config:
        if not re.fullmatch(r"(model|train)\.[^.]+", key):
            return Problem((key,), f"{key} is not a setting under model or train.")
    config = needs.lengths(config) | config if needs else config
    sections: dict[str, Any] = {"model": {}, "train": {}} | nest(config)
    name = sections["model"].get("name")
    if not is_reader(name):
        return _unknown_reader(sections["model"])
    try:
        kinds: dict[str, type[BaseModel]] = {"model": config_class(name), "train": TrainConfig}
    except InputError as error:
        return Problem(("model.name",), f"model.name {error}")
    context = None if size_limits else NO_SIZE_LIMITS
    problems, valid = [], dict[str, Any]()
    for section, kind in kinds.items():
        try:
            valid[section] = settings = kind.model_validate(sections[section], context=context)
            if isinstance(settings, TrainConfig) and train_questions:
                settings.check_warmup(train_questions)
        except ValidationError as error:
            problems.append(_problem(kind, section, error))
        except Conflict as conflict:
            problems.append(_conflict(conflict))
    if problems:
        return min(problems, key=lambda problem: problem.conflict)
    return _base_model_problem(TrialConfig(**valid))


def _unknown_reader(model: dict[str, Any]) -> Problem:
    name = model.get("name")
    hint = suggest(name, reader_names())
    if name is None:
        encoders = [
            v for k, v in model.items() if "model.encoder" in (our_setting(k), f"model.{k}")
        ]
    else:
        encoders = [name] if re.search("/|bert|electra|longformer", str(name).lower()) else []
    if encoders:
        hint = f"Did you mean `name: pretrained`, with `encoder: {encoders[0]}`?"
    what = "is missing" if name is None else f"{name} is not a model"
    return Problem(("model.name",), f"model.name {what}. {hint}")


def _base_model_problem(config: TrialConfig) -> Problem | None:
    """Why a config cannot load the weights of its saved model or encoder, or None."""
    model, saved = config.model, config.train.init_from
    key = "train.init_from" if saved else "model.encoder"
    try:
        ours, theirs = model.model_dump(), saved_settings(saved) if saved else {}
        for name, value in theirs.items():
            # A saved model holds its encoder, so a local one may have been moved since.
            moved = name == "encoder" and _same_folder_name(value, ours.get(name))
            if name not in model.ADJUSTABLE and ours.get(name) != value and not moved:
                raise Conflict(
                    f"the model in {saved} has {show_exactly(value)}, and its weights do not fit "
                    f"{show_exactly(ours.get(name))}. A setting that the spec leaves out is "
                    "that of the first saved model, so all must be of one shape",
                    (f"model.{name}", key),
                )
        if config.start:
            model.check_against(config.start)
    except InputError as error:
        return Problem((key,), f"{key}: {error}")
    except Conflict as conflict:
        return _conflict(conflict)
    return None


def _same_folder_name(first: Any, second: Any) -> bool:
    paths = Path(str(first)), Path(str(second))
    return all(path.is_absolute() for path in paths) and paths[0].name == paths[1].name


def _conflict(conflict: Conflict) -> Problem:
    message = f"{conflict.keys[0]}: {conflict}."
    return Problem(conflict.keys, message, True, conflict.never, conflict.tolerated)


def _problem(kind: type[BaseModel], section: str, error: ValidationError) -> Problem:
    # A misspelt key also leaves the right one missing, and is the better thing to report.
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, Conflict):
        return _conflict(cause)
    if not detail["loc"]:  # a custom reader's validator, raised as a plain ValueError
        return Problem((f"{section}.name",), f"{section}: {cause}.", conflict=True)
    name, value = str(detail["loc"][0]), detail["input"]
    if (section, name) == ("search", "limits") and detail["loc"][1:]:
        kind, section, name = Limits, "search.limits", str(detail["loc"][1])
    key = f"{section}.{name}"
    if detail["type"] == "extra_forbidden":
        message = _unknown_key(kind, section, name)
    elif detail["type"] == "missing":
        message = f"is missing. Add it, or pass --set {key}=..."
    elif isinstance(value, dict) and value.keys() & set(KINDS):
        message = "cannot be searched: only settings under model and train can."
    elif hint := hint_for_call(value):
        message = f"cannot be Python. {hint}"
    elif key in ("train.warmup", "train.warmup_steps") and type(value) is float and 0 < value < 1:
        message = f"cannot be {show_exactly(value)}. Did you mean warmup_share?"
    elif key == "train.warmup" and type(value) is int:
        message = f"cannot be {value}. Did you mean warmup_steps?"
    elif detail["type"] == "literal_error":
        options = re.findall(r"'(\w+)'", detail["ctx"]["expected"])
        meant = our_value(key, value) or show_exactly(value)
        message = f"cannot be {show_exactly(value)}. {suggest(meant, options)}"
    elif cause:
        message = f"{cause}."
    else:
        message = (
            f"{re.sub(r'^(Input|String) ', '', detail['msg']).split(',')[0]}, not {_shown(value)}."
        )
    return Problem((key,), f"{key} {message}")


def _unknown_key(kind: type[BaseModel], section: str, name: str) -> str:
    if section == "model":
        model = kind.model_fields["name"].default
        if owners := readers_with(name):
            return f"is not a setting of {model}, only of {' and '.join(owners)}. Remove it."
    return f"is not a setting. {hint_for_key(name, section, kind.model_fields)}"


def _shown(value: Any) -> str:
    return f"{value!r:.60}" if isinstance(value, str | list | dict) else show_exactly(value)
