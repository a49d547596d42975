"""How a question and a window of its context share an encoder's positions."""

import numpy as np

# Encoder positions reserved for special tokens, rounded-up lengths and RoBERTa's unused positions.
SPARE_POSITIONS = 16
DEFAULT_MAX_QUESTION = 64
# For a reader without a limit on its positions. Attention costs the square of this.
MAX_QUESTION = 1024


def question_capacity(positions: int) -> int:
    """The longest question that leaves a quarter of an encoder's positions for the context."""
    room = positions - SPARE_POSITIONS
    return room - room // 4 if positions else MAX_QUESTION


def fitted_lengths(window: int, positions: int) -> tuple[int, int]:
    """The `window` and the default `max_question`, shortened for an encoder with few positions."""
    room = positions - SPARE_POSITIONS
    usual_question = min(DEFAULT_MAX_QUESTION, room // 4)
    max_question = min(DEFAULT_MAX_QUESTION, question_capacity(positions))
    return min(window, room - usual_question), max_question


def window_sizes(window: int, asked: np.ndarray, positions: int) -> np.ndarray:
    """Each question's window: shorter than `window` if the encoder cannot read both at once."""
    if not positions:
        return np.full(len(asked), window)
    return np.minimum(window, positions - SPARE_POSITIONS - asked)
