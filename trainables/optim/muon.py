"""The Muon optimiser (Jordan et al. 2024): orthogonalised momentum for weight matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from qa_models import devices
from qa_models.reader import Reader
from trainables.state.config import TrainConfig

# Newton-Schulz iteration: five steps take all but the smallest singular values to 0.7 to 1.2.
_NEWTON_SCHULZ_STEPS, _COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)
MIN_MATRIX_WIDTH = 16  # narrower matrices (input features, output logits) are left to AdamW
_ADAM_UPDATE_RMS = 0.2  # the root mean square of a usual Adam update, so that one rate serves both


def orthogonalised(matrices: Tensor, cpu_bfloat16: bool = False) -> Tensor:
    """`[N, rows, columns]`, each with its singular vectors kept and its singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, cpu_bfloat16).mT
    linear, cubic, quintic = _COEFFICIENTS
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if devices.half_type(x.device, cpu_bfloat16) == torch.bfloat16 else x
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


def muon_matrices(reader: Reader) -> set[Tensor]:
    """The parameters that Muon updates itself."""
    embeddings = {module.weight for module in reader.modules() if isinstance(module, nn.Embedding)}
    wide = (p for p in reader.parameters() if p.ndim == 2 and min(p.shape) >= MIN_MATRIX_WIDTH)
    return {p for p in wide if p not in embeddings}


class Muon(torch.optim.AdamW):
    """Muon for weight matrices, and AdamW for embeddings, biases and all other parameters.

    torch's own Muon takes matrices alone, and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, reader: Reader, config: TrainConfig) -> None:
        betas, groups = (config.beta1, config.beta2), reader.parameter_groups()
        super().__init__(groups, config.lr, betas, config.eps, config.weight_decay, fused=True)
        # The loss scaler must skip a step that overflowed, and not leave that to the fused kernel.
        self._step_supports_amp_scaling = False
        self._matrices, self._cpu_bfloat16 = muon_matrices(reader), config.cpu_bfloat16

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the matrices and clear their gradients, so that AdamW updates only the rest."""
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter in self._matrices and parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for shape, matrices in by_shape.items():
                momenta = [self._momentum(matrix, group["betas"][0]) for matrix in matrices]
                rate = group["lr"] * _ADAM_UPDATE_RMS * max(shape) ** 0.5
                updates = orthogonalised(torch.stack(momenta), self._cpu_bfloat16)
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)
                    matrix.grad = None
        return super().step(closure)

    def _momentum(self, matrix: Tensor, decay: float) -> Tensor:
        """Update the matrix's momentum buffer, and return the Nesterov momentum."""
        state, gradient = self.state[matrix], matrix.grad
        assert gradient is not None
        if not state:  # AdamW expects a step in every state that it loads
            state.update(momentum=torch.zeros_like(matrix), step=torch.zeros(()))
        return gradient.lerp(state["momentum"].lerp_(gradient, 1 - decay), decay)
