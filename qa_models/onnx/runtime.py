"""A model that was exported to ONNX. Nothing here imports torch or transformers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from qa_models.data.files.local import read_json
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.subwords import SubwordTokenizer
from qa_models.errors import InputError
from qa_models.inference.engine import Engine
from qa_models.inference.model import Model
from qa_models.inference.model_json import EXPORT_JSON, FORMAT, FORMATS
from qa_models.settings import Settings, WindowConfig

GRAPH, TOKENIZER, OUTPUT = "model.onnx", "tokenizer.json", "logits"


class Export(Settings):
    """What `export.json` holds."""

    format: int = FORMAT
    model: WindowConfig
    int8: bool
    threshold: float | None
    source: str
    positions: int = Field(ge=0)
    padding: int | None = Field(ge=0)  # the id of that subword; None for a reader of words


@dataclass(frozen=True)
class ExportedModel(Model):
    reader: Engine

    @property
    def positions(self) -> int:
        return self.reader.positions

    @classmethod
    def load(cls, folder: Path, threads: int | None = None) -> "ExportedModel":
        export = _read_export(folder / EXPORT_JSON)
        engine = OnnxEngine(folder / GRAPH, export.int8, threads)
        engine.positions = export.positions
        vocabulary = (
            Lexicon.open(folder)
            if export.padding is None
            else _open_tokenizer(folder / TOKENIZER, export.padding)
        )
        return cls(export.model, engine, vocabulary, export.threshold, export.source)


class OnnxEngine(Engine):
    def __init__(self, path: Path, int8: bool, threads: int | None = None) -> None:
        runtime = import_extra("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or _allowed_threads()
        options.log_severity_level = 4  # what goes wrong is raised too
        try:
            self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # the library raises many kinds, with no common base
            raise InputError(f"{path}: is missing or damaged ({error}).") from error
        self._inputs = [each.name for each in self._session.get_inputs()]
        # An int8 graph scales its numbers by the largest in the batch. Read alone, a window gets
        # the same logits whatever else is asked.
        self.batch_tokens = 1 if int8 else 1024

    def logits(self, arrays: dict[str, np.ndarray]) -> Sequence[np.ndarray]:
        inputs = {name: arrays[name] for name in self._inputs}
        for text in ("context", "question"):  # no kernel is planned here, so no length is rounded
            longest = arrays[f"{text}_mask"].sum(1).max()
            inputs |= {name: arrays[name][:, :longest] for name in inputs if name.startswith(text)}
        return list(self._session.run([OUTPUT], inputs)[0])


def import_extra(name: str) -> ModuleType:
    """Import a package of the `onnx` extra, or say how to install it."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(
            f"ONNX models need the {name} package: pip install 'qatune[onnx]'"
        ) from None


def _allowed_threads() -> int:
    """OMP_NUM_THREADS, as torch obeys it. Otherwise 0, which means one thread a core."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdecimal() else 0


def _read_export(path: Path) -> Export:
    described: Any = read_json(path)
    if isinstance(described, dict) and described.get("format") not in FORMATS:
        raise InputError(
            f"{path}: has export format {described.get('format')}, and this qatune reads "
            f"formats up to {FORMAT}. Upgrade qatune."
        )
    try:
        return Export.model_validate(described)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{path}: is damaged ({key}: {first['msg']}).") from None


def _open_tokenizer(path: Path, padding: int) -> SubwordTokenizer:
    library = import_extra("tokenizers")
    try:
        return SubwordTokenizer(library.Tokenizer.from_file(str(path)), padding)
    except Exception as error:  # the library raises plain Exceptions
        raise InputError(f"{path}: is missing or damaged ({error}).") from error
