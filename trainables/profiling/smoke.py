"""A few steps of a config, to learn what it needs."""

import time
from typing import Any

from trainables.profiling.validation_time import validation_seconds
from trainables.system.process import limit_gpu_memory, training_process
from trainables.training import data_parallel
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Fetch, Job

_UNTIMED_STEPS, _TIMED_STEPS, _MAX_SECONDS = 2, 20, 10.0
# A GPU is waited for at the end of a piece, so there a piece must hold many steps.
_GPU_PIECE_SECONDS = 1.0


def profile_config(job: Job, fetch: Fetch | None = None) -> dict[str, Any]:
    """Peak memory, with a batch of the longest contexts included, and the pace of usual batches."""
    try:
        training = warmed_up(job, fetch)
        progress, deadline = training.progress, time.monotonic() + _MAX_SECONDS
        piece = 0 if training.device.type == "cpu" else _GPU_PIECE_SECONDS
        last_step, timed_from = progress.step + _TIMED_STEPS, (0, 0.0)
        if progress.state == "running":
            timed_from = progress.examples, progress.train_seconds
        while progress.state == "running" and progress.step < last_step:
            training.advance(piece)
            if time.monotonic() > deadline:
                break
        validating = validation_seconds(training)
    finally:
        data_parallel.dismiss()
        limit_gpu_memory(1 if job.gpus else 0)  # this may be the user's own process
    pace = (progress.examples - timed_from[0]) / (progress.train_seconds - timed_from[1])
    shown = {"device", "parameters", "peak_memory_mb", "peak_gpu_mb", "batch_parts"}
    return progress.model_dump(include=shown) | {
        "examples_per_second": pace,
        "validation_seconds": validating,
    }


def warmed_up(job: Job, fetch: Fetch | None = None) -> Trainer:
    """A training that has met its largest batch, and has its slow first steps behind it."""
    training = job.model_copy(update={"rungs": []}).build_trainer(fetch)
    with training_process(job.threads, training.device):
        training.try_longest()
    for piece in [0] * _UNTIMED_STEPS + [_GPU_PIECE_SECONDS] * (training.device.type != "cpu"):
        if training.progress.state == "running":
            training.advance(piece)
    return training
