"""An exponential moving average (EMA) of the weights. If on, it is what is scored and saved."""

import copy

import torch

from qa_models.reader import Reader


class WeightAverage:
    def __init__(self, reader: Reader, decay: float) -> None:
        self._source = reader
        self._decay = decay
        self.reader = copy.deepcopy(reader).requires_grad_(False)
        for module in self.reader.modules():
            if isinstance(module, torch.nn.RNNBase):  # cuDNN wants its weights in one block
                module.flatten_parameters()

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Add the weights after a step, counted from 1.

        A fixed decay of 0.9999 would still be 61% initial weights at step 5,000. So the decay
        starts at 0 and grows, and the average lags by a tenth of the run so far at most.
        """
        decay = min(self._decay, (step - 1) / (step + 8))
        averages: list[torch.Tensor] = list(self.reader.parameters())
        torch._foreach_lerp_(averages, list(self._source.parameters()), 1 - decay)
        for ours, theirs in zip(self.reader.buffers(), self._source.buffers(), strict=True):
            ours.copy_(theirs)
