"""Building the optimiser, and its state as named tensors."""

import torch
from torch import Tensor
from torch.optim import Optimizer

from qa_models.reader import Reader
from trainables.optim.muon import Muon
from trainables.state.config import TrainConfig


def build_optimizer(reader: Reader, config: TrainConfig) -> Optimizer:
    if config.optimizer == "muon":
        return Muon(reader, config)
    groups = reader.parameter_groups()
    if config.optimizer == "adadelta":
        return torch.optim.Adadelta(groups, config.lr, config.rho, config.eps, config.weight_decay)
    adam_class = torch.optim.AdamW if config.optimizer == "adamw" else torch.optim.Adam
    betas = (config.beta1, config.beta2)
    return adam_class(groups, config.lr, betas, config.eps, config.weight_decay, fused=True)


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    """The optimiser's state as flat named tensors, which safetensors can store."""
    state = optimizer.state_dict()["state"]
    return {f"{index}.{name}": value for index in state for name, value in state[index].items()}


def restore_optimizer(optimizer: Optimizer, tensors: dict[str, Tensor]) -> None:
    """Load a state that `optimizer_tensors` returned."""
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = value.clone()
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
