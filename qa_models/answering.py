"""Running a reader over whole contexts, to answer questions and score the answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from qa_models import devices
from qa_models.data.batches import make_batch
from qa_models.data.corpus import NO_ANSWER, Corpus
from qa_models.data.questions import Question
from qa_models.data.windows import Window, reading_windows
from qa_models.data.words import widened
from qa_models.decoding import best_span
from qa_models.metrics import score, score_answer
from qa_models.reader import Reader, ReaderConfig

_BATCH_TOKENS, _BATCH_TOKENS_ON_GPU = 4096, 32_768


@dataclass(frozen=True)
class Prediction:
    answer: str  # context[start:end], which is empty for "no answer"
    start: int
    end: int
    probability: float  # of the best span, among all spans
    score: float  # the best span's start and end logits, where "no answer" has 0
    loss: float | None  # of the known answer, where there is one


def answer_all(
    reader: Reader,
    config: ReaderConfig,
    corpus: Corpus,
    questions: Sequence[Question],
    on_progress: Callable[[float, int], None] | None = None,
) -> list[Prediction]:
    """Each question's best span. `corpus` is their tokenised form.

    `on_progress` is told the share of the text that has been read, and how many are answered.
    """
    tokens, predictions = corpus.tokens, dict[int, Prediction]()
    may_miss = any(question.unanswerable for question in questions)
    read, to_read = 0, int(tokens.contexts[:, 1].sum())
    for index, logits in context_logits(reader, config, corpus):
        read += len(logits)
        if on_progress:
            on_progress(read / to_read, len(predictions) + 1)
        # One softmax over the whole context, so that losses compare across window sizes.
        with np.errstate(invalid="ignore"):
            mass = np.logaddexp.reduce(logits, 0)
            whole = float((np.logaddexp(mass, 0) if may_miss else mass).sum())
        start, end = logits.T
        first, last = best_span(start, end, config.max_answer)
        question, known, best = questions[index], tokens.answers[index], start[first] + end[last]
        loss = whole if question.unanswerable else None
        if known[0] != NO_ANSWER:
            loss = whole - float(start[known[0]] + end[known[1]])
        offsets = tokens.offsets[tokens.contexts[index, 0] :]
        begin, stop = int(offsets[first, 0]), int(offsets[last, 1])
        text = question.context[begin:stop].lstrip()  # a subword may begin with its space
        begin = stop - len(text)
        begin, stop = widened(question.context, begin, begin + len(text.rstrip()))
        text = question.context[begin:stop]
        probability = float(np.exp(best - mass.sum()))
        predictions[index] = Prediction(text, begin, stop, probability, float(best), loss)
    return [predictions[index] for index in range(len(questions))]


def choose_threshold(
    questions: Sequence[Question], predictions: Sequence[Prediction]
) -> float | None:
    """The score below which giving no answer brings the best F1; None if it never helps."""
    if not any(question.unanswerable for question in questions):
        return None
    pairs = zip(questions, predictions, strict=True)
    gains = [score_answer(q, "")[1] - score_answer(q, p.answer)[1] for q, p in pairs]
    scores, groups = np.unique([p.score for p in predictions], return_inverse=True)
    totals = np.bincount(groups, gains).cumsum()
    best = int(totals.argmax())
    above = scores[best + 1] if best + 1 < len(scores) else scores[best] + 1
    return float(scores[best] + above) / 2 if totals[best] > 0 else None


def abstaining(predictions: list[Prediction], threshold: float | None) -> list[Prediction]:
    least = -np.inf if threshold is None else threshold
    return [replace(p, answer="", start=0, end=0) if p.score < least else p for p in predictions]


def summarise(questions: Sequence[Question], predictions: Sequence[Prediction]) -> dict[str, float]:
    """`em`, `f1` and, if any answer stands in its context, `loss`."""
    answers = {q.id: p.answer for q, p in zip(questions, predictions, strict=True)}
    scores = score(questions, answers)
    losses = [p.loss for p in predictions if p.loss is not None]
    return {"em": scores.em, "f1": scores.f1} | ({"loss": float(np.mean(losses))} if losses else {})


def context_logits(
    reader: Reader, config: ReaderConfig, corpus: Corpus
) -> Iterator[tuple[int, np.ndarray]]:
    """Each question's number and `[context length, 2]` logits, stitched from its windows."""
    reader.eval()
    lengths = corpus.tokens.contexts[:, 1]
    unfinished: dict[int, np.ndarray] = {}
    on_cpu = next(reader.parameters()).device.type == "cpu"
    for group in _window_groups(config, corpus, _BATCH_TOKENS if on_cpu else _BATCH_TOKENS_ON_GPU):
        rows = _fitting_logits(reader, config, corpus, group)
        for row, (question, (start, keep_from, keep_to)) in zip(rows, group, strict=True):
            if not keep_from:
                unfinished[question] = np.empty((lengths[question], 2))
            unfinished[question][keep_from:keep_to] = row[keep_from - start : keep_to - start]
            if keep_to == lengths[question]:
                yield question, unfinished.pop(question)


def _fitting_logits(
    reader: Reader, config: ReaderConfig, corpus: Corpus, group: list[tuple[int, Window]]
) -> list[np.ndarray]:
    try:
        return list(_window_logits(reader, config, corpus, group))
    except (RuntimeError, MemoryError) as error:
        if len(group) == 1 or not devices.is_out_of_memory(error):
            raise
    halves = group[: len(group) // 2], group[len(group) // 2 :]
    return [row for half in halves for row in _fitting_logits(reader, config, corpus, half)]


@torch.no_grad()
def _window_logits(
    reader: Reader, config: ReaderConfig, corpus: Corpus, group: list[tuple[int, Window]]
) -> np.ndarray:
    device = next(reader.parameters()).device
    questions = np.array([question for question, _ in group])
    starts = np.array([window.start for _, window in group])
    batch = make_batch(
        corpus, questions, starts, config.window, config.max_question, device.type != "cpu"
    )
    with devices.autocast(device):
        return reader(batch.to(device)).float().cpu().numpy()


def _window_groups(
    config: ReaderConfig, corpus: Corpus, tokens: int
) -> Iterator[list[tuple[int, Window]]]:
    """All windows, longest first, in groups of about so many tokens."""
    lengths = corpus.tokens.contexts[:, 1]
    stride = config.stride or config.window // 2
    windows = [
        (question, window)
        for question in np.argsort(-lengths, kind="stable").tolist()
        for window in reading_windows(int(lengths[question]), config.window, stride)
    ]
    done = 0
    while done < len(windows):
        rows = max(1, tokens // min(config.window, lengths[windows[done][0]]))
        yield windows[done : done + rows]
        done += rows
