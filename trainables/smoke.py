"""A few steps of a config, to learn what it needs."""

import time
from typing import Any

import numpy as np

from trainables.gradients import accumulate
from trainables.jobs import Fetch, Job
from trainables.process import training_process

_UNTIMED_STEPS, _TIMED_STEPS, _MOST_SECONDS = 2, 20, 10.0


def try_out(job: Job, fetch: Fetch | None = None) -> dict[str, Any]:
    """Peak memory, with a batch of the longest contexts included, and the pace of usual batches."""
    training = job.model_copy(update={"rungs": []}).training(fetch)
    progress, size = training.progress, training.config.train.batch_size
    longest = np.resize(np.argsort(-training.data.train.tokens.contexts[:, 1])[:size], size)
    with training_process(job.threads, training.device):
        accumulate(training, longest, np.zeros_like(longest))
    training.optimizer.zero_grad()
    deadline, timed_from = time.monotonic() + _MOST_SECONDS, (0, 0.0)
    while progress.state == "running" and progress.step < _UNTIMED_STEPS + _TIMED_STEPS:
        if progress.step == _UNTIMED_STEPS:
            timed_from = progress.examples, progress.train_seconds
        training.advance(0)
        if progress.step > _UNTIMED_STEPS and time.monotonic() > deadline:
            break
    pace = (progress.examples - timed_from[0]) / (progress.train_seconds - timed_from[1])
    shown = {"device", "parameters", "peak_memory_mb", "peak_gpu_mb", "batch_parts"}
    return progress.model_dump(include=shown) | {"examples_per_second": pace}
