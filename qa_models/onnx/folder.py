"""Writing the files of an export."""

from pathlib import Path

import numpy as np

from qa_models.data.batching.corpus import Corpus
from qa_models.data.batching.padding import padded_windows
from qa_models.data.examples.questions import Question
from qa_models.data.tokenization.subwords import SubwordTokenizer
from qa_models.inference.model_json import EXPORT_JSON
from qa_models.inference.trained_model import TrainedModel
from qa_models.onnx.graph import trace
from qa_models.onnx.int8 import quantise
from qa_models.onnx.runtime import GRAPH, TOKENIZER, Export
from qa_models.settings import WindowConfig

# Their lengths differ, so that the trace takes the path that handles padding.
_TRACE_QUESTIONS = [
    Question("", "Who?", "Ada Marsh."),
    Question("", "When did the mill by the river open?", "The mill opened in 1851. " * 4),
    Question("", "What opened?", "A mill opened by the river."),
]


def write_export(model: TrainedModel, folder: Path, int8: bool) -> None:
    """Export a CPU `model` into an empty `folder`. For `int8`, call `quantise_export` next."""
    config, vocabulary = model.config, model.vocabulary
    corpus, numbers = Corpus.of(_TRACE_QUESTIONS, vocabulary), np.arange(len(_TRACE_QUESTIONS))
    arrays = padded_windows(corpus, numbers, 0 * numbers, config.window, config.max_question)
    trace(model.reader, arrays, folder / GRAPH, fused=int8)
    if isinstance(vocabulary, SubwordTokenizer):
        files, padding = {TOKENIZER: vocabulary.as_json().encode()}, vocabulary.padding
    else:
        files, padding = vocabulary.files(), None
    export = Export(
        model=WindowConfig(**config.model_dump(include=set(WindowConfig.model_fields))),
        int8=int8,
        threshold=model.threshold,
        source=model.source,
        positions=model.positions,
        padding=padding,
    )
    for name, content in (files | {EXPORT_JSON: export.model_dump_json(indent=1).encode()}).items():
        (folder / name).write_bytes(content)


def quantise_export(folder: Path) -> None:
    quantise(folder / GRAPH, folder / GRAPH)
