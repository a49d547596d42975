"""Span decoding: from start and end logits to the best answer spans."""

import heapq
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def best_span(start: np.ndarray, end: np.ndarray, max_answer: int) -> tuple[int, int]:
    """The first and last token of the span of at most `max_answer` with the best summed score."""
    max_length = min(max_answer, len(start))
    ends = sliding_window_view(np.concatenate([end, np.full(max_length - 1, -np.inf)]), max_length)
    first = int((start + ends.max(1)).argmax())
    return first, first + int(ends[first].argmax())


def ranked_spans(start: np.ndarray, end: np.ndarray, max_answer: int) -> Iterator[tuple[int, int]]:
    """Yield spans greedily, best first, each overlapping none before it."""
    candidates: list[tuple[float, int, int, int, int]] = []  # a heap: each free range's best span

    def push_best(left: int, right: int) -> None:
        if left < right:
            first, last = best_span(start[left:right], end[left:right], max_answer)
            first, last = left + first, left + last
            heapq.heappush(candidates, (-(start[first] + end[last]), first, last, left, right))

    push_best(0, len(start))
    while candidates:
        _, first, last, left, right = heapq.heappop(candidates)
        yield first, last
        push_best(left, first)
        push_best(last + 1, right)
