"""Output layers: from a reader's last hidden states to start and end logits."""

import torch
from torch import Tensor, nn


def blended_output(inputs: int, hidden: int) -> nn.Module:
    """One ReLU layer, without which a word and what it attends to could not interact."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, 2))


class PairedOutput(nn.Module):
    """Start reads `[shared; for_start]` and end `[shared; for_end]`, without concatenating."""

    def __init__(self, shared: int, own: int) -> None:
        super().__init__()
        self.shared = nn.Linear(shared, 2)
        self.start = nn.Linear(own, 1, bias=False)
        self.end = nn.Linear(own, 1, bias=False)

    def forward(self, shared: Tensor, for_start: Tensor, for_end: Tensor) -> Tensor:
        return self.shared(shared) + torch.cat([self.start(for_start), self.end(for_end)], 2)
