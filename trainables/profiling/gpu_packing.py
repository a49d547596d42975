"""`resources.gpus: auto`: how many trials a GPU should hold, or how many GPUs one trial.

A small reader leaves a GPU idle most of the time, since one core cannot give it work fast enough.
Several trials fill those gaps. Whether they do on a node is measured there, and not estimated.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from qa_models.dataset import cache
from trainables.profiling.throughput import MeasurementFailed, Memory, ThroughputWorkers
from trainables.system.process import CONTEXT_MB
from trainables.worker.jobs import Fetch, Job

_TRIALS_TRIED = (2, 3, 4, 6, 8, 12, 16)
# More trials on a GPU must raise its throughput by this factor, since each of them gets slower.
_MIN_GAIN = 1.1
_MIN_GAIN_OF_GPUS = 1.2  # twice the GPUs for one trial
_SPARE_MEMORY = 1.15  # for what the allocator wastes over a long training
_SECONDS = 4.0  # of each measurement


class Room(NamedTuple):
    """What a node and a search allow, before anything is measured."""

    by_cores: int  # the most trials on a GPU
    by_trials: int  # and the most that there is a use for
    gpus: int = 1  # the most for one trial: above 1 only if GPUs would otherwise be idle


class Packing(NamedTuple):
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


def measure(job: Job, fetch: Fetch | None, configs: list[dict[str, Any]], room: Room) -> Packing:
    """`configs` are the largest of each model. The one that needs the most memory is timed."""
    if room.gpus == 1 and min(room.by_cores, room.by_trials) == 1:
        return Packing(1, 1, _limit(room, math.inf, Memory())[1])
    job = job.model_copy(update={"data": str(cache.fetch_entry(job.data, fetch)), "gpus": 1})
    try:
        with ThroughputWorkers(job.first_patience) as pacers:
            jobs = [job.model_copy(update={"config": config}) for config in configs]
            memory, largest = max(
                ((pacers.hold(j, 1), j) for j in jobs), key=lambda m: m[0].tensors
            )

            def pace(trials: int, gpus: int) -> float:
                pacers.hold(largest.model_copy(update={"gpus": gpus, "processes": gpus}), trials)
                return pacers.pace(_SECONDS)

            return choose(pace, memory, room)
    except MeasurementFailed as error:
        return Packing(1, 1, f"the largest config could not be measured ({error})")


def choose(pace: Callable[[int, int], float], memory: Memory, room: Room) -> Packing:
    """`pace` gives the examples a second of so many trials together, each on so many GPUs."""
    if room.gpus > 1:
        counts = [2**n for n in range(1, room.gpus.bit_length())]
        gpus, paces, why = _climb(lambda n: pace(1, n), counts, _MIN_GAIN_OF_GPUS)
        why = why or "no more GPUs are idle"
        return Packing(1, gpus, f"{_in_words(paces)} GPUs for a trial; {why}")
    needed = _SPARE_MEMORY * memory.tensors + max(CONTEXT_MB, memory.beside)
    most, limit = _limit(room, memory.total // needed if memory.total else math.inf, memory)
    counts = sorted({min(count, most) for count in _TRIALS_TRIED} - {1})
    trials, paces, why = _climb(lambda n: pace(n, 1), counts, _MIN_GAIN)
    slowdown = trials * paces[1] / paces[trials]
    return Packing(trials, 1, f"{_in_words(paces)} on a GPU; {why or limit}", slowdown)


def _limit(room: Room, by_memory: float, memory: Memory) -> tuple[int, str]:
    limits = [
        (room.by_trials, "there are not enough trials at once to share GPUs further"),
        (room.by_cores, "the node has cores for no more, at resources.cpus each"),
        (
            by_memory,
            f"no more fit in {memory.total:,.0f} MB, at {memory.tensors:,.0f} MB and a CUDA "
            "context each",
        ),
        (_TRIALS_TRIED[-1], "no more are tried"),
    ]
    most, why = min(limits, key=lambda limit: limit[0])
    return max(1, int(most)), why


def _climb(
    pace: Callable[[int], float], counts: Iterable[int], least_gain: float
) -> tuple[int, dict[int, float], str]:
    """The last count that gained enough, the paces, and why it ended early if it did."""
    best, paces, why = 1, {1: pace(1)}, ""
    for count in counts:
        try:
            paces[count] = pace(count)
        except MeasurementFailed as error:
            why = f"{count} failed ({error})"
            break
        if paces[count] < least_gain * paces[best]:
            why = f"{count} gain less than {least_gain - 1:.0%}"
            break
        best = count
    return best, paces, why


def _in_words(paces: dict[int, float]) -> str:
    figures = ", ".join(f"{figure:,.0f}" for figure in paces.values())
    return f"{figures} examples a second with {', '.join(map(str, paces))}"
