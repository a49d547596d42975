"""Estimates of the memory and the disk that one training takes, from its reader's shape."""

import json
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from torch import nn

from cluster.spec.plan import Plan
from qa_models.dataset.prepared import PreparedData
from qa_models.size_limits import build_skeleton, count_parameters
from trainables.state.config import TrialConfig
from trainables.training.train_step import initial_reader

_FLOAT_BYTES = 4
_PROCESS_MB, _CUDA_PROCESS_MB = 600, 2000  # with torch's libraries loaded
# Floats that the backward pass needs, for each token and each unit of a layer's output.
_ACTIVATIONS_PER_UNIT = 3


@dataclass(frozen=True)
class Footprint:
    """In floats."""

    parameters: int
    trainable: int
    averaged: bool  # whether it keeps a moving average of the weights
    activations: int  # of a batch of the longest inputs

    @property
    def model_bytes(self) -> int:
        return _FLOAT_BYTES * self.parameters

    def checkpoint_bytes(self, complete: bool) -> int:
        """Until it is complete, it has two moments of the optimiser for each weight."""
        return _FLOAT_BYTES * self.trainable * (1 + self.averaged + (0 if complete else 2))

    def memory_mb(self, on_gpu: bool = False, trainings: int = 1) -> float:
        """Of the host. A checkpoint is written during the steps, and other seeds and folds wait."""
        weights, checkpoints = self.model_bytes, trainings * self.checkpoint_bytes(False)
        if on_gpu:
            return _CUDA_PROCESS_MB + max(weights, checkpoints) / 2**20
        step = _FLOAT_BYTES * (3 * self.trainable + self.activations)  # gradients and moments
        return _PROCESS_MB + (weights * (1 + self.averaged) + step + checkpoints) / 2**20


def footprint(plan: Plan, config: TrialConfig) -> Footprint:
    return _footprint(plan.data.folder, json.dumps(config.flat()))


@lru_cache(maxsize=64)  # a base model takes a while to load
def _footprint(folder: Path, flat: str) -> Footprint:
    config = TrialConfig.from_flat(json.loads(flat))
    data = PreparedData(folder, config.start)
    build = partial(initial_reader, config, data)
    reader = build() if config.start else build_skeleton(build)
    trained = [weight for weight in reader.parameters() if weight.requires_grad]
    tables = {id(each.weight) for each in reader.modules() if isinstance(each, nn.Embedding)}
    units = sum(len(weight) for weight in trained if weight.ndim > 1 and id(weight) not in tables)
    tokens = data.train.tokens
    longest = min(config.model.window, tokens.contexts[:, 1].max())
    longest += min(config.model.max_question, tokens.questions[:, 1].max())
    return Footprint(
        count_parameters(reader),
        sum(weight.numel() for weight in trained),
        bool(config.train.weight_average),
        int(_ACTIVATIONS_PER_UNIT * units * config.train.batch_size * int(longest)),
    )
