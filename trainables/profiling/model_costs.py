"""For `search.limits`: the latency and size of untrained readers, which training never changes."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from qa_models import devices
from qa_models.dataset import cache
from qa_models.dataset.prepared import PreparedData
from trainables.state.config import TrialConfig
from trainables.system.process import training_process
from trainables.training.latency import latency_ms
from trainables.training.train_step import initial_reader
from trainables.worker.jobs import Fetch, Job

Cost = tuple[float, int]  # the latency in milliseconds, and the parameters

_FIRST = 32  # so many are measured in any case
_MAX_SHAPES, _SECONDS = 300, 60.0  # it ends after either, once something fits
_MAX_IN_VAIN = 10  # times as long, if nothing does
_HOPELESS = 1.3  # a config is passed over if it is expected to exceed a limit by this factor
_AGAIN_SECONDS = 20.0  # for timing configs a second time
_DISTURBED = 1.3  # a first timing is dropped if it is so many times the second


def measure_model_costs(
    job: Job,
    fetch: Fetch | None,
    configs: list[dict[str, Any]],
    features: np.ndarray,
    limits: tuple[float, float],
) -> dict[int, Cost | str]:
    """By its number, the cost of each config that was measured, or why it could not be built.

    In a large space, a regression on the configs' `features` learns where the limits lie, so that
    the time goes on those that may fit.
    """
    folder, began = cache.fetch_entry(job.data, fetch), time.monotonic()
    device = devices.best_device() if job.gpus else torch.device("cpu")
    each_seconds = min(1.0, max(0.1, 10 / len(configs)))  # a few shapes can be timed well
    costs: dict[int, Cost] = {}
    errors: dict[int, Cost | str] = {}

    def measured(number: int) -> Cost:
        config = TrialConfig.from_flat(configs[number])
        data = PreparedData(folder, config.start)
        with training_process(job.threads, device):
            reader = initial_reader(config, data).to(device)
            size = sum(parameter.numel() for parameter in reader.parameters())
            return latency_ms(reader, config.model, data, each_seconds), size

    for number in range(len(configs)):
        if len(costs) >= _FIRST:
            fitting = any(np.all(np.less_equal(cost, limits)) for cost in costs.values())
            patience = _SECONDS if fitting else _MAX_IN_VAIN * _SECONDS
            if len(costs) >= _MAX_SHAPES or time.monotonic() - began > patience:
                break
            if np.any(_expected(features, costs, number) > _HOPELESS * np.array(limits)):
                continue
        try:
            costs[number] = measured(number)
        except Exception as error:  # a user's reader may raise anything
            errors[number] = f"{type(error).__name__}: {error}"
    return errors | costs | _corrections(costs, limits, measured)


def _corrections(
    costs: dict[int, Cost], limits: tuple[float, float], measured: Callable[[int], Cost]
) -> dict[int, Cost]:
    """Time again what only its latency rules out, quickest first: other work may have slowed it.

    Taking the lower of two close timings would use up the margin that a limit leaves.
    """
    slow = [n for n, (latency, size) in costs.items() if latency > limits[0] and size <= limits[1]]
    began, corrected = time.monotonic(), {}
    for number in sorted(slow, key=lambda n: costs[n]):
        if time.monotonic() - began > _AGAIN_SECONDS:
            break
        if _DISTURBED * (again := measured(number))[0] < costs[number][0]:
            corrected[number] = again
    return corrected


def _expected(features: np.ndarray, costs: dict[int, Cost], number: int) -> np.ndarray:
    inputs = np.column_stack([features, np.ones(len(features))])
    logs = np.log(np.maximum(list(costs.values()), 1e-6))
    return np.exp(inputs[number] @ np.linalg.lstsq(inputs[list(costs)], logs)[0])
