"""Compare an ONNX export with its torch model: logits, answers, F1 and speed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from qa_models.data.batching.corpus import Corpus
from qa_models.data.batching.padding import padded_windows
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.data.examples.repairs import for_scoring
from qa_models.inference.answers import Prediction, summarise
from qa_models.inference.torch_engine import TorchEngine
from qa_models.inference.trained_model import TrainedModel
from qa_models.onnx.runtime import ExportedModel

_QUESTIONS_PER_TURN = 8  # the two models alternate, so that other load affects both alike


@dataclass(frozen=True)
class ModelStats:
    """The latency, size and F1 of the torch model or of its export."""

    milliseconds: float  # of processor time for a question, on one thread
    bytes: int
    f1: float | None  # None unless questions with answers were given


def synthetic_questions() -> list[Question]:
    return [replace(q, answers=()) for q in synthetic.read("synthetic:export:24")]


def logit_difference(model: TrainedModel, exported: ExportedModel) -> float:
    """The largest absolute difference in logits, on batch shapes that were not traced."""
    config, (first, second, *_) = model.config, synthetic_questions()
    longest = Question("", "Why " * config.max_question, "It rained all day. " * config.window)
    largest = 0.0
    for questions in ([Question("", "?", "A")], [first], [second, longest]):
        corpus, numbers = Corpus.of(questions, model.vocabulary), np.arange(len(questions))
        sizes = config.window, config.max_question, False, model.positions
        arrays = padded_windows(corpus, numbers, 0 * numbers, *sizes)
        mask = arrays["context_mask"]
        sides = (np.array(e.logits(arrays)) for e in (TorchEngine(model.reader), exported.reader))
        wanted, found = (logits[mask[:, : logits.shape[1]]] for logits in sides)
        largest = float(np.max([largest, np.abs(wanted - found).max()]))  # which keeps a NaN
    return largest


def compare(
    model: TrainedModel, exported: ExportedModel, questions: list[Question], sizes: tuple[int, int]
) -> tuple[ModelStats, ModelStats, int]:
    """The stats of the model and of the export, and how many of their answers differ."""
    found: tuple[list[Prediction], ...] = [], []
    seconds = [0.0, 0.0]
    with one_thread():
        for first in range(0, len(questions), _QUESTIONS_PER_TURN):
            for side, each in enumerate((model, exported)):
                began = time.thread_time()
                found[side].extend(each.answer_all(questions[first : first + _QUESTIONS_PER_TURN]))
                seconds[side] += time.thread_time() - began
    before, after = (
        ModelStats(1000 * seconds[side] / len(questions), sizes[side], _f1(questions, found[side]))
        for side in (0, 1)
    )
    return before, after, sum(a.answer != b.answer for a, b in zip(*found, strict=True))


def _f1(questions: list[Question], found: list[Prediction]) -> float | None:
    by_id = {question.id: each for question, each in zip(questions, found, strict=True)}
    known = for_scoring(questions)
    return summarise(known, [by_id[question.id] for question in known])["f1"] if known else None


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
