"""Refuse a space whose largest model has too many parameters, before any data is read."""

from functools import cache
from typing import Any

from qa_models.reader import ReaderConfig, WordReaderConfig
from qa_models.readers.registry import READERS
from qa_models.size_limits import MAX_PARAMETERS, build_skeleton, count_parameters
from search_spaces.space import Config, Space, Variant
from search_spaces.tree import Place

_VECTOR_WIDTH = 300  # a usual one, since the vectors have not been read


def check_model_size(space: Space, fixed: Config, place: Place | None = None) -> None:
    """Raise if the largest model with the `fixed` values, written at `place`, is too large.

    Each value must already be valid on its own. An encoder is checked when its config.json is read.
    A custom reader is not built here, since only a trial's process runs its code.
    """
    for variant in space.best_variants(fixed):
        options = _options(variant, fixed)
        for name in options["name"]:
            if not issubclass(READERS.get(name, ReaderConfig), WordReaderConfig):
                continue
            count = _largest_count(READERS[name], options)
            if count > MAX_PARAMETERS:
                leaf = variant.leaves.get("model.hidden_size") or variant.leaves["model.name"]
                raise (place or leaf.place).error(
                    f"model: a {name} in this spec has {count:,} parameters, over the limit of "
                    f"{MAX_PARAMETERS:,}. Lower its hidden_size, or its blocks or layers."
                )


def _options(variant: Variant, fixed: Config) -> dict[str, list[Any]]:
    listed = {key: list(leaf.domain.landmarks()) for key, leaf in variant.leaves.items()}
    listed |= {key: [value] for key, value in fixed.items()}
    return {k.removeprefix("model."): v for k, v in listed.items() if k.startswith("model.")}


def _largest_count(kind: type[ReaderConfig], options: dict[str, list[Any]]) -> int:
    """The parameter count with every size at its maximum, and other choices maximised greedily.

    It stops at the first config that is over the limit.
    """
    chosen: dict[str, Any] = {}
    choices = {}
    for key, field in kind.model_fields.items():
        if key in options and field.annotation is int and key != "heads":
            chosen[key] = max(int(value) for value in options[key])
        elif key in options and field.annotation is not float and key not in ("name", "heads"):
            chosen[key], choices[key] = options[key][0], options[key]
    chosen["heads"] = 1  # which divides any width, and changes no weight's shape
    for key, values in choices.items():
        if _count(kind, **chosen) > MAX_PARAMETERS:
            break
        chosen[key] = max(values, key=lambda value: _count(kind, **chosen | {key: value}))
    return _count(kind, **chosen)


@cache
def _count(kind: type[ReaderConfig], **settings: Any) -> int:
    config = kind.model_construct(**settings)
    return count_parameters(build_skeleton(lambda: config.build(_VECTOR_WIDTH)))
