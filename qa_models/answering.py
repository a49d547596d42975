"""Running a reader over whole contexts, to answer questions and score the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from qa_models import devices
from qa_models.data.batches import make_batch
from qa_models.data.corpus import NO_ANSWER, Corpus
from qa_models.data.questions import Question
from qa_models.data.windows import Window, reading_windows
from qa_models.decoding import best_span
from qa_models.metrics import score
from qa_models.reader import Reader, ReaderConfig

_BATCH_TOKENS = 4096


@dataclass(frozen=True)
class Prediction:
    answer: str  # context[start:end]
    start: int
    end: int
    probability: float
    loss: float | None  # of the known answer, where there is one


def answer_all(
    reader: Reader, config: ReaderConfig, corpus: Corpus, questions: Sequence[Question]
) -> list[Prediction]:
    """Answer `questions`, of which `corpus` is the tokenised form."""
    tokens, predictions = corpus.tokens, []
    for index, logits in enumerate(context_logits(reader, config, corpus)):
        # One softmax over the whole context, so that losses compare across window sizes.
        with np.errstate(invalid="ignore"):
            start, end = (logits - np.logaddexp.reduce(logits, 0)).T
        first, last = best_span(start, end, config.max_answer)
        offsets = tokens.offsets[tokens.contexts[index, 0] :]
        begin, stop = int(offsets[first, 0]), int(offsets[last, 1])
        known = tokens.answers[index]
        loss = None if known[0] == NO_ANSWER else -float(start[known[0]] + end[known[1]])
        probability = float(np.exp(start[first] + end[last]))
        text = questions[index].context[begin:stop]
        predictions.append(Prediction(text, begin, stop, probability, loss))
    return predictions


def summarise(questions: Sequence[Question], predictions: Sequence[Prediction]) -> dict[str, float]:
    """`em`, `f1` and, if any answer stands in its context, `loss`."""
    answers = {q.id: p.answer for q, p in zip(questions, predictions, strict=True)}
    scores = score(questions, answers)
    losses = [p.loss for p in predictions if p.loss is not None]
    return {"em": scores.em, "f1": scores.f1} | ({"loss": float(np.mean(losses))} if losses else {})


@torch.no_grad()
def context_logits(reader: Reader, config: ReaderConfig, corpus: Corpus) -> list[np.ndarray]:
    """For each question, `[context length, 2]` logits, stitched together from its windows."""
    reader.eval()
    logits = [np.empty((length, 2)) for length in corpus.tokens.contexts[:, 1]]
    groups = list(_window_groups(config, corpus))[::-1]
    while groups:
        group = groups.pop()
        try:
            rows = _window_logits(reader, config, corpus, group)
        except (RuntimeError, MemoryError) as error:
            if len(group) == 1 or not devices.is_out_of_memory(error):
                raise
            groups += [group[::2], group[1::2]]
            continue
        for row, (question, (start, keep_from, keep_to)) in zip(rows, group, strict=True):
            logits[question][keep_from:keep_to] = row[keep_from - start : keep_to - start]
    return logits


def _window_logits(
    reader: Reader, config: ReaderConfig, corpus: Corpus, group: list[tuple[int, Window]]
) -> np.ndarray:
    device = next(reader.parameters()).device
    questions = np.array([question for question, _ in group])
    starts = np.array([window.start for _, window in group])
    batch = make_batch(corpus, questions, starts, config.window, config.max_question)
    with devices.autocast(device):
        return reader(batch.to(device)).float().cpu().numpy()


def _window_groups(config: ReaderConfig, corpus: Corpus) -> Iterator[list[tuple[int, Window]]]:
    """All windows, longest first, in groups of about `_BATCH_TOKENS` tokens."""
    lengths = corpus.tokens.contexts[:, 1]
    stride = config.stride or config.window // 2
    windows = [
        (question, window)
        for question in np.argsort(-lengths, kind="stable").tolist()
        for window in reading_windows(int(lengths[question]), config.window, stride)
    ]
    done = 0
    while done < len(windows):
        rows = max(1, _BATCH_TOKENS // min(config.window, lengths[windows[done][0]]))
        yield windows[done : done + rows]
        done += rows
