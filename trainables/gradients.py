"""A batch's gradients, in as many parts as it takes to fit."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from qa_models import devices
from qa_models.data.batches import make_batch
from qa_models.data.prepared import PreparedData
from qa_models.loss import span_loss
from qa_models.reader import Reader
from trainables.config import TrialConfig
from trainables.process import release_gpu_memory
from trainables.progress import Progress


class Learner(Protocol):
    """The parts of a training that a gradient depends on."""

    config: TrialConfig
    data: PreparedData
    device: torch.device
    reader: Reader
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    progress: Progress


def accumulate(training: Learner, questions: np.ndarray, starts: np.ndarray) -> Tensor:
    """Leave the batch's gradients in the parameters, and return its loss totals.

    A batch that runs out of memory is split in twice as many parts from then on. Only a single
    example that does not fit is an error.
    """
    progress = training.progress
    while True:
        try:
            parts = np.array_split(np.arange(len(questions)), progress.batch_parts)
            totals = [_backward(training, questions[rows], starts[rows]) for rows in parts]
            return torch.stack(totals).sum(0)
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error) or progress.batch_parts >= len(questions):
                raise
        # Outside the handler, whose traceback holds on to the failed step's tensors.
        training.optimizer.zero_grad()
        release_gpu_memory()
        progress.batch_parts = min(len(questions), 2 * progress.batch_parts)


def _backward(training: Learner, questions: np.ndarray, starts: np.ndarray) -> Tensor:
    model, share = training.config.model, len(questions) / training.config.train.batch_size
    batch = make_batch(training.data.train, questions, starts, model.window, model.max_question)
    batch = batch.to(training.device)
    with devices.autocast(training.device, training.config.train.cpu_bfloat16):
        logits = training.reader(batch)
    loss = span_loss(logits, batch)
    training.scaler.scale(loss.objective * share).backward()
    return loss.totals
