"""The one span decoder."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def best_span(start: np.ndarray, end: np.ndarray, max_answer: int) -> tuple[int, int]:
    """The first and last token of the span of at most `max_answer` with the best summed score."""
    reach = min(max_answer, len(start))
    ends = sliding_window_view(np.concatenate([end, np.full(reach - 1, -np.inf)]), reach)
    first = int((start + ends.max(1)).argmax())
    return first, first + int(ends[first].argmax())
