"""Bidirectional recurrent layers."""

from typing import Literal

import torch
from torch import Tensor, nn

Cell = Literal["lstm", "gru"]


class BiRNN(nn.Module):
    """`[B, T, inputs]` to `[B, T, 2 * hidden]`.

    The backward direction is a plain RNN over each row reversed in place. Padding then stays at
    the end, where it affects nothing, and the fast kernels apply, which packed sequences rule out.
    """

    def __init__(self, cell: Cell, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        kind = nn.LSTM if cell == "lstm" else nn.GRU
        widths = [inputs] + [2 * hidden] * (layers - 1)
        self.forwards = nn.ModuleList(kind(width, hidden) for width in widths)
        self.backwards = nn.ModuleList(kind(width, hidden) for width in widths)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        if not x.is_cuda:
            return self._both_ways(x, mask)
        # Autocast gives cuDNN's RNNs float16 even when it is set to bfloat16. There is then no loss
        # scaling, and small gradients would round to 0.
        with torch.autocast("cuda", enabled=False):
            return self._both_ways(x.float(), mask)

    def _both_ways(self, x: Tensor, mask: Tensor) -> Tensor:
        rows, length = mask.shape
        steps = torch.arange(length, device=x.device)[:, None]
        mirrored = torch.where(mask.T, mask.sum(1) - 1 - steps, steps)
        order = (mirrored * rows + torch.arange(rows, device=x.device)).flatten()

        def reverse(sequence: Tensor) -> Tensor:
            return sequence.flatten(0, 1).index_select(0, order).view(length, rows, -1)

        x = x.transpose(0, 1).contiguous()  # time first, as the kernels have it
        for ahead, behind in zip(self.forwards, self.backwards, strict=True):
            x = self.dropout(torch.cat([ahead(x)[0], reverse(behind(reverse(x))[0])], 2))
        return x.transpose(0, 1).contiguous()
