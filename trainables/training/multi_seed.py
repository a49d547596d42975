"""`search.seeds`: one config's trainings on several seeds, which look like a single training.

They take turns in one slot, each up to the next rung. Only the one whose turn it is holds a reader.
"""

import math
from collections.abc import Callable
from statistics import fmean
from typing import Any

from torch import Tensor

from trainables.state.progress import Evaluation, Progress
from trainables.system.process import release_gpu_memory
from trainables.training.trainer import Trainer

Snapshot = tuple[dict[str, Tensor], dict[str, Any]]


class MultiSeedTrainer:
    def __init__(self, start: Callable[[int], Trainer], seeds: int) -> None:
        """`start` gives a new training, whose seed is so much above the config's."""
        self._start, self._seeds = start, seeds
        self._turn, self._training = 0, start(0)
        self._resting: dict[int, Snapshot] = {}
        self._progresses = [self._training.progress.model_copy(deep=True) for _ in range(seeds)]
        self.progress = self._training.progress.model_copy(deep=True)

    def advance(self, seconds: float = math.inf) -> None:
        scored = [len(progress.evaluations) for progress in self._progresses]
        self._give_turn_to(scored.index(min(scored)))
        self._training.advance(seconds)
        self._progresses[self._turn] = self._training.progress
        self._combine()

    def report(self) -> dict[str, Any]:
        """The history is the first seed's, or that of a seed that broke."""
        shown = self._turn if self.progress.broken else 0
        state = self._training.report() if shown == self._turn else self._resting[shown][1]
        return {"progress": self.progress.model_dump(), "history": state["history"]}

    def snapshot(self) -> Snapshot:
        every = self._resting | {self._turn: self._training.snapshot()}
        tensors = {f"{n}/{key}": value for n in every for key, value in every[n][0].items()}
        return tensors, self.report() | {"seeds": {n: state for n, (_, state) in every.items()}}

    def restore(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        for name, its_state in state["seeds"].items():
            prefix = f"{name}/"
            own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            self._resting[int(name)] = own, its_state
            self._progresses[int(name)] = Progress.model_validate(its_state["progress"])
        self._training.restore(*self._resting.pop(self._turn))
        self._combine()

    def _give_turn_to(self, turn: int) -> None:
        if turn == self._turn:
            return
        self._resting[self._turn] = self._training.snapshot()
        del self._training
        release_gpu_memory()
        self._turn, self._training = turn, self._start(turn)
        if turn in self._resting:
            self._training.restore(*self._resting.pop(turn))

    def _combine(self) -> None:
        """Steps and scores are means, and times are sums. If one seed breaks, the config has."""
        progress, every = self.progress, self._progresses
        for name in ("step", "examples"):
            setattr(progress, name, sum(getattr(each, name) for each in every) // self._seeds)
        for name in ("seconds", "train_seconds", "cpu_seconds"):
            setattr(progress, name, sum(getattr(each, name) for each in every))
        for name in ("peak_memory_mb", "peak_gpu_mb", "batch_parts"):
            setattr(progress, name, max(getattr(each, name) for each in every))
        progress.latency_ms = every[0].latency_ms
        rungs = zip(*(each.evaluations for each in every), strict=False)
        progress.evaluations = [_mean(scores) for scores in rungs]
        last = self._training.progress
        if last.broken:
            progress.break_down_with(last, self._training.config.train.seed)
        elif all(each.state == "completed" for each in every):
            progress.complete()


def _mean(seeds: tuple[Evaluation, ...]) -> Evaluation:
    by_seed = [each.scores() for each in seeds]
    means = {name: fmean(scores[name] for scores in by_seed) for name in by_seed[0]}
    seconds = sum(each.seconds for each in seeds)
    return seeds[0].model_copy(update=means | {"seconds": seconds, "by_seed": by_seed})
