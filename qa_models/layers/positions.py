"""Positional encodings: sinusoidal, rotary, and a distance bias like ALiBi's."""

from typing import Literal

import torch
from torch import Tensor

Positions = Literal["sinusoidal", "rotary", "distance", "none"]


def _angles(length: int, pairs: int, device: torch.device) -> Tensor:
    rates = 10_000 ** (-torch.arange(pairs, device=device) / max(pairs, 1))
    return torch.arange(length, device=device)[:, None] * rates


def sinusoids(length: int, width: int, device: torch.device) -> Tensor:
    angles = _angles(length, (width + 1) // 2, device)
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :width]


def rotate(x: Tensor) -> Tensor:
    """Rotary positions on `[B, heads, T, size]`. The last channel of an odd size stays as it is."""
    pairs = x.shape[-1] // 2
    angles = _angles(x.shape[-2], pairs, x.device)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second, rest = x.split([pairs, pairs, x.shape[-1] % 2], -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], -1)


def distance_penalty(length: int, heads: int, device: torch.device) -> Tensor:
    """`[heads, T, T]`, to add to attention scores: the further away a word, the less it is seen.

    A symmetric penalty (ALiBi) cannot tell "before" from "after", which is what separates a start
    from an end. So heads come in pairs: one looks back, one ahead, and each pair further.
    """
    head = torch.arange(heads, device=device)[:, None, None]
    steps = torch.arange(length, device=device)
    ahead = (steps - steps[:, None]) * (1 - 2 * (head % 2))
    pairs = (heads + 1) // 2
    slope = 0.25 * torch.ones_like(head) if pairs == 1 else 16 ** -(head // 2 / (pairs - 1))
    return torch.where(ahead > 0, -slope * (ahead - 1), 2.0 * (ahead - 1))
