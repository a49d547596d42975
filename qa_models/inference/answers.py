"""Running a reader over whole contexts, to answer questions and score the answers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median_low
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from qa_models.data.batching.corpus import NO_ANSWER, Corpus
from qa_models.data.batching.padding import padded_windows
from qa_models.data.examples.questions import Question
from qa_models.data.tokenization.windows import Window, sliding_windows
from qa_models.data.tokenization.words import widen_span
from qa_models.inference.decoding import ranked_spans
from qa_models.inference.engine import Engine
from qa_models.scoring.metrics import score, score_answer
from qa_models.settings import WindowConfig

if TYPE_CHECKING:
    from qa_models.reader import Reader

# A bound on the search for distinct answers, since a text may repeat one word throughout.
_MAX_SPANS_PER_ANSWER = 100


@dataclass(frozen=True)
class Prediction:
    """A predicted answer span."""

    answer: str  # context[start:end], which is empty for "no answer"
    start: int
    end: int
    probability: float  # of its span, among all spans
    score: float  # its span's start and end logits, where "no answer" has 0
    loss: float | None  # of the known answer, where there is one


AnyPrediction = TypeVar("AnyPrediction", bound=Prediction)


def answer_all(
    reader: "Reader | Engine",
    config: WindowConfig,
    corpus: Corpus,
    questions: Sequence[Question],
    on_progress: Callable[[float, int], None] | None = None,
) -> list[Prediction]:
    """Each question's best span. `corpus` is their tokenised form.

    `on_progress` is told the share of the text that has been read, and how many are answered.
    """
    lengths, predictions = corpus.tokens.contexts[:, 1], dict[int, Prediction]()
    read, to_read = 0, int(lengths.sum())
    for index, (best,) in best_answers(reader, config, corpus, questions, 1):
        predictions[index] = best
        read += int(lengths[index])
        if on_progress:
            on_progress(read / to_read, len(predictions))
    return [predictions[index] for index in range(len(questions))]


def best_answers(
    reader: "Reader | Engine",
    config: WindowConfig,
    corpus: Corpus,
    questions: Sequence[Question],
    count: int,
    long_answers: bool = False,
) -> Iterator[tuple[int, list[Prediction]]]:
    """Yield each question's index and up to `count` distinct answers, in order of completion.

    With `long_answers`, a span may exceed `max_answer` if it is likelier than all others together.
    """
    tokens = corpus.tokens
    has_unanswerable = any(question.unanswerable for question in questions)
    for index, logits in context_logits(reader, config, corpus):
        # One softmax over the whole context, so that losses compare across window sizes.
        with np.errstate(invalid="ignore"):
            log_mass = np.logaddexp.reduce(logits, 0)
            log_normaliser = float(
                (np.logaddexp(log_mass, 0) if has_unanswerable else log_mass).sum()
            )
        question, known = questions[index], tokens.answers[index]
        loss = log_normaliser if question.unanswerable else None
        if known[0] != NO_ANSWER:
            loss = log_normaliser - float(logits[known[0], 0] + logits[known[1], 1])
        offsets = tokens.offsets[tokens.contexts[index, 0] :]
        longest = config.max_answer
        if long_answers:
            longest = max(longest, min(_majority_length(logits, log_mass), config.window))
        spans = _spans(question.context, offsets, logits, longest)
        found = (
            Prediction(
                text,
                begin,
                begin + len(text),
                float(np.exp(span_score - log_mass.sum())),
                span_score,
                loss,
            )
            for text, begin, span_score in islice(spans, _MAX_SPANS_PER_ANSWER * count)
        )
        yield index, distinct(found, count)


def _majority_length(logits: np.ndarray, log_mass: np.ndarray) -> int:
    """The length of the span with a probability over a half; 0 if there is none."""
    first, last = logits.argmax(0)
    return max(0, int(last - first) + 1) if np.exp((logits.max(0) - log_mass).sum()) > 0.5 else 0


def _spans(
    context: str, offsets: np.ndarray, logits: np.ndarray, max_answer: int
) -> Iterator[tuple[str, int, float]]:
    """The text, offset and score of each span, best first."""
    start, end = logits.T
    for first, last in ranked_spans(start, end, max_answer):
        begin, stop = int(offsets[first, 0]), int(offsets[last, 1])
        text = context[begin:stop].lstrip()  # a subword may begin with its space
        begin = stop - len(text)
        begin, stop = widen_span(context, begin, begin + len(text.rstrip()))
        yield context[begin:stop], begin, float(start[first] + end[last])


def distinct(ranked: Iterable[AnyPrediction], count: int) -> list[AnyPrediction]:
    """The first `count` that differ beyond case and spacing. Only the first may be blank."""
    kept: dict[str, AnyPrediction] = {}
    for found in ranked:
        if found.answer or not kept:
            kept.setdefault(" ".join(found.answer.casefold().split()), found)
        if len(kept) == count:
            break
    return list(kept.values())


def choose_threshold(
    questions: Sequence[Question], predictions: Sequence[Prediction]
) -> float | None:
    """The no-answer threshold on span scores that maximises F1; None if abstaining never helps."""
    if not any(question.unanswerable for question in questions):
        return None
    pairs = zip(questions, predictions, strict=True)
    gains = [score_answer(q, "")[1] - score_answer(q, p.answer)[1] for q, p in pairs]
    scores, groups = np.unique([p.score for p in predictions], return_inverse=True)
    totals = np.bincount(groups, gains).cumsum()
    best = int(totals.argmax())
    above = scores[best + 1] if best + 1 < len(scores) else scores[best] + 1
    return float(scores[best] + above) / 2 if totals[best] > 0 else None


def median_threshold(thresholds: Sequence[float | None]) -> float | None:
    """None, with which a model always answers, counts as the lowest."""
    middle = median_low([-np.inf if each is None else each for each in thresholds])
    return None if middle == -np.inf else middle


def apply_threshold(
    predictions: list[AnyPrediction], threshold: float | None
) -> list[AnyPrediction]:
    """Replace each prediction that scores below `threshold` with the empty answer."""
    min_score = -np.inf if threshold is None else threshold
    return [
        replace(p, answer="", start=0, end=0) if p.score < min_score else p for p in predictions
    ]


def above_threshold(ranked: list[AnyPrediction], threshold: float | None) -> list[AnyPrediction]:
    """Those of one question's answers that reach the threshold, or else one empty answer."""
    best, *others = apply_threshold(ranked, threshold)
    return [best, *(other for other in others if other.answer)]


def by_id(questions: Sequence[Question], predictions: Sequence[Prediction]) -> dict[str, str]:
    return {q.id: p.answer for q, p in zip(questions, predictions, strict=True)}


def summarise(questions: Sequence[Question], predictions: Sequence[Prediction]) -> dict[str, float]:
    """`em`, `f1` and, if any answer stands in its context, `loss`."""
    scores = score(questions, by_id(questions, predictions))
    losses = [p.loss for p in predictions if p.loss is not None]
    return {"em": scores.em, "f1": scores.f1} | ({"loss": float(np.mean(losses))} if losses else {})


def f1_by_question(questions: Sequence[Question], predictions: Sequence[Prediction]) -> np.ndarray:
    """In percent, as the scores of `summarise` are."""
    pairs = zip(questions, predictions, strict=True)
    return 100 * np.array([score_answer(q, p.answer)[1] for q, p in pairs])


def context_logits(
    reader: "Reader | Engine", config: WindowConfig, corpus: Corpus
) -> Iterator[tuple[int, np.ndarray]]:
    """Each question's number and `[context length, 2]` logits, stitched from its windows."""
    engine = _engine(reader)
    lengths = corpus.tokens.contexts[:, 1]
    unfinished: dict[int, np.ndarray] = {}
    for group in _window_groups(config, corpus, engine):
        rows = _batch_logits(engine, config, corpus, group)
        for row, (question, (start, keep_from, keep_to)) in zip(rows, group, strict=True):
            if not keep_from:
                unfinished[question] = np.empty((lengths[question], 2))
            unfinished[question][keep_from:keep_to] = row[keep_from - start : keep_to - start]
            if keep_to == lengths[question]:
                yield question, unfinished.pop(question)


def _engine(reader: "Reader | Engine") -> Engine:
    if isinstance(reader, Engine):
        return reader
    # Imported late, since an exported model answers without torch.
    from qa_models.inference.torch_engine import TorchEngine

    return TorchEngine(reader)


def _batch_logits(
    engine: Engine, config: WindowConfig, corpus: Corpus, group: list[tuple[int, Window]]
) -> Sequence[np.ndarray]:
    """The logits of a batch of windows. A batch that runs out of memory is halved."""
    questions = np.array([question for question, _ in group])
    starts = np.array([window.start for _, window in group])
    sizes = config.window, config.max_question, engine.few_shapes, engine.positions
    try:
        return engine.logits(padded_windows(corpus, questions, starts, *sizes))
    except Exception as error:
        if len(group) == 1 or not engine.is_out_of_memory(error):
            raise
    halves = group[: len(group) // 2], group[len(group) // 2 :]
    return [row for half in halves for row in _batch_logits(engine, config, corpus, half)]


def _window_groups(
    config: WindowConfig, corpus: Corpus, engine: Engine
) -> Iterator[list[tuple[int, Window]]]:
    """All windows, longest first, in groups of about the engine's `batch_tokens`.

    A group has one window size, so that padding never takes it past an encoder's positions.
    """
    lengths = corpus.tokens.contexts[:, 1]
    question_lengths = np.minimum(corpus.tokens.questions[:, 1], config.max_question)
    sizes = config.window_sizes(question_lengths, engine.positions)
    widths = np.maximum(np.minimum(lengths, sizes), question_lengths)
    order = np.argsort(-widths, kind="stable")
    for size in np.unique(sizes)[::-1].tolist():
        stride = max(1, config.window_step * size // config.window)
        windows = [
            (question, window)
            for question in order[sizes[order] == size].tolist()
            for window in sliding_windows(int(lengths[question]), size, stride)
        ]
        done = 0
        while done < len(windows):
            rows = max(1, engine.batch_tokens // widths[windows[done][0]])
            yield windows[done : done + rows]
            done += rows
