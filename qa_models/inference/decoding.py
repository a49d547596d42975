"""The one span decoder."""

import heapq
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def best_span(start: np.ndarray, end: np.ndarray, max_answer: int) -> tuple[int, int]:
    """The first and last token of the span of at most `max_answer` with the best summed score."""
    reach = min(max_answer, len(start))
    ends = sliding_window_view(np.concatenate([end, np.full(reach - 1, -np.inf)]), reach)
    first = int((start + ends.max(1)).argmax())
    return first, first + int(ends[first].argmax())


def ranked_spans(start: np.ndarray, end: np.ndarray, max_answer: int) -> Iterator[tuple[int, int]]:
    """The best span, then again and again the best one that overlaps none before it."""
    leaders: list[tuple[float, int, int, int, int]] = []  # of each stretch that is still free

    def offer(left: int, right: int) -> None:
        if left < right:
            first, last = best_span(start[left:right], end[left:right], max_answer)
            first, last = left + first, left + last
            heapq.heappush(leaders, (-(start[first] + end[last]), first, last, left, right))

    offer(0, len(start))
    while leaders:
        _, first, last, left, right = heapq.heappop(leaders)
        yield first, last
        offer(left, first)
        offer(last + 1, right)
