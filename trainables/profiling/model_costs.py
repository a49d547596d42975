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

_MIN_CONFIGS = 32  # measured whatever the time
_MAX_CONFIGS, _MAX_SECONDS = 300, 60.0  # either ends it, once some config fits
_NO_FIT_FACTOR = 10  # on the time, while no config fits
_SKIP_FACTOR = 1.3  # skip a config that is predicted to exceed a limit by this factor
_MAX_RETIMING_SECONDS = 20.0  # for timing configs a second time
_OUTLIER_FACTOR = 1.3  # drop a first timing that is this many times the second


def measure_model_costs(
    job: Job,
    fetch: Fetch | None,
    configs: list[dict[str, Any]],
    features: np.ndarray,
    limits: tuple[float, float],
) -> dict[int, Cost | str]:
    """Measure configs. Maps each measured index to its cost, or to why it cannot be built.

    In a large space, a regression on the configs' `features` learns where the limits lie, so that
    the time goes on those that may fit.
    """
    folder, began = cache.fetch_entry(job.data, fetch), time.monotonic()
    device = devices.best_device() if job.gpus else torch.device("cpu")
    each_seconds = min(1.0, max(0.1, 10 / len(configs)))  # a few shapes can be timed well
    costs: dict[int, Cost] = {}
    errors: dict[int, Cost | str] = {}

    def measure(number: int) -> Cost:
        config = TrialConfig.from_flat(configs[number])
        data = PreparedData(folder, config.start)
        with training_process(job.threads, device):
            reader = initial_reader(config, data).to(device)
            size = sum(parameter.numel() for parameter in reader.parameters())
            return latency_ms(reader, config.model, data, each_seconds), size

    for number in range(len(configs)):
        if len(costs) >= _MIN_CONFIGS:
            any_fits = any(np.all(np.less_equal(cost, limits)) for cost in costs.values())
            max_seconds = _MAX_SECONDS if any_fits else _NO_FIT_FACTOR * _MAX_SECONDS
            if len(costs) >= _MAX_CONFIGS or time.monotonic() - began > max_seconds:
                break
            if np.any(_predicted_cost(features, costs, number) > _SKIP_FACTOR * np.array(limits)):
                continue
        try:
            costs[number] = measure(number)
        except Exception as error:  # a user's reader may raise anything
            errors[number] = f"{type(error).__name__}: {error}"
    return errors | costs | _retime_slow(costs, limits, measure)


def _retime_slow(
    costs: dict[int, Cost], limits: tuple[float, float], measure: Callable[[int], Cost]
) -> dict[int, Cost]:
    """Re-time configs that fail only on latency, fastest first: other load may have slowed them.

    Taking the lower of two close timings would use up the margin that a limit leaves.
    """
    slow = [n for n, (latency, size) in costs.items() if latency > limits[0] and size <= limits[1]]
    began, corrected = time.monotonic(), {}
    for number in sorted(slow, key=lambda n: costs[n]):
        if time.monotonic() - began > _MAX_RETIMING_SECONDS:
            break
        if _OUTLIER_FACTOR * (again := measure(number))[0] < costs[number][0]:
            corrected[number] = again
    return corrected


def _predicted_cost(features: np.ndarray, costs: dict[int, Cost], number: int) -> np.ndarray:
    """Predict a config's cost by a log-linear regression on the measured ones."""
    inputs = np.column_stack([features, np.ones(len(features))])
    logs = np.log(np.maximum(list(costs.values()), 1e-6))
    return np.exp(inputs[number] @ np.linalg.lstsq(inputs[list(costs)], logs)[0])
