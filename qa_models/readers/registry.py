"""The readers that `model.name` may name: qatune's own, and those that users bring."""

from functools import cache
from typing import Any, Literal, TypeGuard

from pydantic import create_model

from qa_models.errors import InputError
from qa_models.reader import Reader, ReaderConfig, WordReaderConfig
from qa_models.readers import plugins
from qa_models.readers.baseline import BaselineConfig
from qa_models.readers.bidaf import BiDAFConfig
from qa_models.readers.pretrained import PretrainedConfig
from qa_models.readers.qanet import QANetConfig
from qa_models.readers.transformer import TransformerConfig

READERS: dict[str, type[ReaderConfig]] = {
    "baseline": BaselineConfig,
    "bidaf": BiDAFConfig,
    "pretrained": PretrainedConfig,
    "qanet": QANetConfig,
    "transformer": TransformerConfig,
}
_SPEC_VALUE_TYPES = (int, float, str, bool, type(None))


def reader_names() -> list[str]:
    return [*READERS, *plugins.entry_points()]


def is_reader(name: Any) -> TypeGuard[str]:
    """Whether `name` has the form of a reader's. Nothing is imported."""
    return isinstance(name, str) and (name in READERS or ":" in name or name in reader_names())


def config_class(name: str) -> type[ReaderConfig]:
    """For a reader that is not qatune's own, this imports its module."""
    return READERS[name] if name in READERS else _plugin_config_class(name)


@cache
def _plugin_config_class(name: str) -> type[ReaderConfig]:
    """Import a user's reader, and derive a config class with its `name` and a `build`."""
    found = plugins.import_reader(name)
    config = getattr(found, "Config", WordReaderConfig)
    if not (_is_subclass(found, Reader) and _is_subclass(config, WordReaderConfig)):
        raise InputError(
            f"{name} must be a subclass of qa_models.Reader, and its Config one of "
            "qa_models.WordReaderConfig."
        )

    for key, field in config.model_fields.items():
        if not field.is_required() and type(field.default) not in _SPEC_VALUE_TYPES:
            raise InputError(
                f"{name} has the setting {key}, whose default is not a number, a text, true, false "
                "or None. Only those can stand in a spec."
            )

    def build(self: ReaderConfig, vector_width: int) -> Reader:
        return found(self, vector_width)

    with_build: type[ReaderConfig] = type(
        config.__name__, (config,), {"build": build, "__module__": __name__}
    )
    named: dict[str, Any] = {"name": (Literal[name], name)}
    return create_model(config.__name__, __base__=with_build, **named)


def _is_subclass(found: Any, kind: type) -> bool:
    return isinstance(found, type) and issubclass(found, kind)
