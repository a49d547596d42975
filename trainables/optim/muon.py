"""Muon (Jordan et al. 2024): a weight matrix moves along its momentum, made orthogonal."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from qa_models import devices
from qa_models.reader import Reader
from trainables.state.config import TrainConfig

# Five rounds of this quintic take all but the smallest singular values to between 0.7 and 1.2.
_ROUNDS, _QUINTIC = 5, (3.4445, -4.775, 2.0315)
_NARROWEST = 16  # a narrower matrix maps a few features in, or the logits out
_ADAM_SIZE = 0.2  # the root mean square of a usual Adam update, so that one rate serves both


def orthogonalised(matrices: Tensor) -> Tensor:
    """`[N, rows, columns]`, each with its singular vectors kept and its singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if devices.half_type(x.device) == torch.bfloat16 else x
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.AdamW):
    """AdamW for embeddings, biases and whatever else is no matrix.

    torch's own Muon takes matrices alone, and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, reader: Reader, config: TrainConfig) -> None:
        betas, groups = (config.beta1, config.beta2), reader.parameter_groups()
        super().__init__(groups, config.lr, betas, config.eps, config.weight_decay, fused=True)
        # The loss scaler must skip a step that overflowed, and not leave that to the fused kernel.
        self._step_supports_amp_scaling = False
        tables = {module.weight for module in reader.modules() if isinstance(module, nn.Embedding)}
        wide = {p for p in reader.parameters() if p.ndim == 2 and min(p.shape) >= _NARROWEST}
        self._matrices = wide - tables

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Uses up the matrices' gradients."""
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if parameter in self._matrices and parameter.grad is not None:
                    alike[parameter.shape].append(parameter)
            for shape, matrices in alike.items():
                ahead = [self._momentum(matrix, group["betas"][0]) for matrix in matrices]
                rate = group["lr"] * _ADAM_SIZE * max(shape) ** 0.5
                for matrix, move in zip(matrices, orthogonalised(torch.stack(ahead)), strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(move, alpha=rate)
                    matrix.grad = None
        return super().step(closure)

    def _momentum(self, matrix: Tensor, decay: float) -> Tensor:
        """Nesterov's."""
        state, gradient = self.state[matrix], matrix.grad
        assert gradient is not None
        if not state:  # AdamW expects a step in every state that it loads
            state.update(momentum=torch.zeros_like(matrix), step=torch.zeros(()))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - decay), decay)
