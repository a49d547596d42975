"""`resources.gpus: auto`: how many trials share a GPU, or how many GPUs one trial gets.

A small reader leaves a GPU idle most of the time, since one core cannot launch kernels fast enough.
Several trials can fill those gaps. The gain is measured on the node, not estimated.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from qa_models.dataset import cache
from trainables.profiling.throughput import MeasurementFailed, Memory, ThroughputWorkers
from trainables.system.process import CONTEXT_MB
from trainables.worker.jobs import Fetch, Job

_TRIAL_COUNTS = (2, 3, 4, 6, 8, 12, 16)
# More trials on a GPU must raise its throughput by this factor, since each of them gets slower.
_MIN_GAIN = 1.1
_MIN_GAIN_OF_GPUS = 1.2  # required of doubling one trial's GPUs
_MEMORY_MARGIN = 1.15  # a factor, for fragmentation over a long training
_MEASUREMENT_SECONDS = 4.0


class PackingLimits(NamedTuple):
    """What a node and a search allow, before anything is measured."""

    by_cores: int  # the most trials on a GPU that the node has cores for
    by_trials: int  # the most trials on a GPU that the search can run at once
    gpus: int = 1  # the most for one trial: above 1 only if GPUs would otherwise be idle


class Packing(NamedTuple):
    """The chosen allocation of GPUs to trials, and the reason for it."""

    trials: int  # on one GPU
    gpus: int  # for one trial
    reason: str
    slowdown: float = 1.0  # how many times longer a trial takes than it would alone on the GPU

    def __str__(self) -> str:
        if self.trials > 1:
            return f"{self.trials} trials share a GPU: {self.reason}."
        return (
            f"a trial gets {'one GPU' if self.gpus == 1 else f'{self.gpus} GPUs'}: {self.reason}."
        )


def measure(
    job: Job, fetch: Fetch | None, configs: list[dict[str, Any]], limits: PackingLimits
) -> Packing:
    """Measure throughput on this node and choose a packing.

    `configs` are the largest of each model. The one that needs the most memory is timed.
    """
    if limits.gpus == 1 and min(limits.by_cores, limits.by_trials) == 1:
        return Packing(1, 1, _max_trials(limits, math.inf, Memory())[1])
    job = job.model_copy(update={"data": str(cache.fetch_entry(job.data, fetch)), "gpus": 1})
    try:
        with ThroughputWorkers(job.first_patience) as workers:
            jobs = [job.model_copy(update={"config": config}) for config in configs]
            memory, largest = max(
                ((workers.load(j, 1), j) for j in jobs), key=lambda m: m[0].tensors
            )

            def throughput(trials: int, gpus: int) -> float:
                workers.load(largest.model_copy(update={"gpus": gpus, "processes": gpus}), trials)
                return workers.throughput(_MEASUREMENT_SECONDS)

            return choose(throughput, memory, limits)
    except MeasurementFailed as error:
        return Packing(1, 1, f"the largest config could not be measured ({error})")


def choose(
    throughput: Callable[[int, int], float], memory: Memory, limits: PackingLimits
) -> Packing:
    """Choose a packing. `throughput(trials, gpus_each)` gives total examples a second."""
    if limits.gpus > 1:
        counts = [2**n for n in range(1, limits.gpus.bit_length())]
        gpus, throughputs, reason = _scale_up(lambda n: throughput(1, n), counts, _MIN_GAIN_OF_GPUS)
        reason = reason or "no more GPUs are idle"
        return Packing(1, gpus, f"{_describe(throughputs)} GPUs for a trial; {reason}")
    needed = _MEMORY_MARGIN * memory.tensors + max(CONTEXT_MB, memory.overhead)
    max_trials, limit = _max_trials(
        limits, memory.total // needed if memory.total else math.inf, memory
    )
    counts = sorted({min(count, max_trials) for count in _TRIAL_COUNTS} - {1})
    trials, throughputs, reason = _scale_up(lambda n: throughput(n, 1), counts, _MIN_GAIN)
    slowdown = trials * throughputs[1] / throughputs[trials]
    return Packing(trials, 1, f"{_describe(throughputs)} on a GPU; {reason or limit}", slowdown)


def _max_trials(limits: PackingLimits, by_memory: float, memory: Memory) -> tuple[int, str]:
    """The most trials that a GPU may hold, and which limit sets that."""
    bounds = [
        (limits.by_trials, "there are not enough trials at once to share GPUs further"),
        (limits.by_cores, "the node has cores for no more, at resources.cpus each"),
        (
            by_memory,
            f"no more fit in {memory.total:,.0f} MB, at {memory.tensors:,.0f} MB and a CUDA "
            "context each",
        ),
        (_TRIAL_COUNTS[-1], "no more are tried"),
    ]
    max_trials, reason = min(bounds, key=lambda bound: bound[0])
    return max(1, int(max_trials)), reason


def _scale_up(
    throughput: Callable[[int], float], counts: Iterable[int], min_gain: float
) -> tuple[int, dict[int, float], str]:
    """Try increasing counts until throughput stops rising by the factor `min_gain`.

    Returns the best count, each count's throughput, and the reason if it stopped early.
    """
    best, throughputs, reason = 1, {1: throughput(1)}, ""
    for count in counts:
        try:
            throughputs[count] = throughput(count)
        except MeasurementFailed as error:
            reason = f"{count} failed ({error})"
            break
        if throughputs[count] < min_gain * throughputs[best]:
            reason = f"{count} gain less than {min_gain - 1:.0%}"
            break
        best = count
    return best, throughputs, reason


def _describe(throughputs: dict[int, float]) -> str:
    figures = ", ".join(f"{figure:,.0f}" for figure in throughputs.values())
    return f"{figures} examples a second with {', '.join(map(str, throughputs))}"
