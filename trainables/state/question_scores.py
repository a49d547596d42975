"""A training's F1 on each validation question, packed into a string: a byte each, in base64."""

import base64
from collections.abc import Sequence

import numpy as np


def pack(percentages: Sequence[float] | np.ndarray) -> str:
    return base64.b64encode(np.round(percentages).astype(np.uint8).tobytes()).decode()


def unpack(packed: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(packed), np.uint8).astype(float)
