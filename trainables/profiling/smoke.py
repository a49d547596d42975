"""`check --smoke`: train a config for a few steps to measure its memory and speed."""

import time
from typing import Any

from trainables.profiling.validation_time import validation_seconds
from trainables.system.process import (
    limit_gpu_memory,
    peak_memory_mb,
    release_memory,
    reset_peak_memory,
    training_process,
)
from trainables.training import checkpoints, data_parallel
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Fetch, Job

_WARMUP_STEPS, _TIMED_STEPS, _MAX_SECONDS = 2, 20, 10.0
# `Trainer.advance` ends by synchronising with the GPU, so there each call must take many steps.
_GPU_INTERVAL_SECONDS = 1.0


def profile_config(job: Job, fetch: Fetch | None = None) -> dict[str, Any]:
    """Measure throughput, and peak memory: the longest batch while a checkpoint is written."""
    reset_peak_memory()
    try:
        trainer = warmed_up(job, fetch)
        progress, deadline = trainer.progress, time.monotonic() + _MAX_SECONDS
        interval = 0 if trainer.device.type == "cpu" else _GPU_INTERVAL_SECONDS
        last_step, timed_from = progress.step + _TIMED_STEPS, (0, 0.0)
        if progress.state == "running":
            timed_from = progress.examples, progress.train_seconds
        while progress.state == "running" and progress.step < last_step:
            trainer.advance(interval)
            if time.monotonic() > deadline:
                break
        validating = validation_seconds(trainer)
        if trainer.split.ranks == 1:
            with training_process(job.threads, trainer.device):
                files = checkpoints.serialised(*trainer.snapshot())
                next(files)  # the rest of the snapshot waits in memory
                trainer.try_longest()
                files.close()
        progress.peak_memory_mb = peak_memory_mb()
    finally:
        data_parallel.stop_workers()
        limit_gpu_memory(1 if job.gpus else 0)  # this may be the user's own process
    throughput = (progress.examples - timed_from[0]) / (progress.train_seconds - timed_from[1])
    del trainer
    release_memory()  # this may be a driver, which goes on
    shown = {"device", "parameters", "peak_memory_mb", "peak_gpu_mb", "batch_parts"}
    return progress.model_dump(include=shown) | {
        "examples_per_second": throughput,
        "validation_seconds": validating,
    }


def warmed_up(job: Job, fetch: Fetch | None = None) -> Trainer:
    """A trainer that has run its largest batch and its slow first steps."""
    trainer = job.model_copy(update={"rungs": []}).build_trainer(fetch)
    with training_process(job.threads, trainer.device):
        trainer.try_longest()
    for interval in [0] * _WARMUP_STEPS + [_GPU_INTERVAL_SECONDS] * (trainer.device.type != "cpu"):
        if trainer.progress.state == "running":
            trainer.advance(interval)
    return trainer
