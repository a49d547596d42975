"""`search.seeds`: train one config on several seeds, behind the interface of one `Trainer`.

The seeds take turns in one slot, each up to the next rung. Only the active one holds a reader; the
others are kept as snapshots.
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
    def __init__(self, build: Callable[[int], Trainer], seeds: int) -> None:
        """`build(n)` returns a new trainer whose seed is the config's plus `n`."""
        self._build, self._seeds = build, seeds
        self._active, self._trainer = 0, build(0)
        self._snapshots: dict[int, Snapshot] = {}
        self._progresses = [self._trainer.progress.model_copy(deep=True) for _ in range(seeds)]
        self.progress = self._trainer.progress.model_copy(deep=True)

    def advance(self, seconds: float = math.inf) -> None:
        scored = [len(progress.evaluations) for progress in self._progresses]
        self._switch_to(scored.index(min(scored)))
        self._trainer.advance(seconds)
        self._progresses[self._active] = self._trainer.progress
        self._combine()

    def report(self) -> dict[str, Any]:
        """The history is the first seed's, or that of a seed that broke."""
        shown = self._active if self.progress.broken else 0
        state = self._trainer.report() if shown == self._active else self._snapshots[shown][1]
        return {"progress": self.progress.model_dump(), "history": state["history"]}

    def snapshot(self) -> Snapshot:
        every = self._snapshots | {self._active: self._trainer.snapshot()}
        tensors = {f"{n}/{key}": value for n in every for key, value in every[n][0].items()}
        return tensors, self.report() | {"seeds": {n: state for n, (_, state) in every.items()}}

    def restore(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        for name, seed_state in state["seeds"].items():
            prefix = f"{name}/"
            own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            self._snapshots[int(name)] = own, seed_state
            self._progresses[int(name)] = Progress.model_validate(seed_state["progress"])
        self._trainer.restore(*self._snapshots.pop(self._active))
        self._combine()

    def _switch_to(self, index: int) -> None:
        if index == self._active:
            return
        self._snapshots[self._active] = self._trainer.snapshot()
        del self._trainer
        release_gpu_memory()
        self._active, self._trainer = index, self._build(index)
        if index in self._snapshots:
            self._trainer.restore(*self._snapshots.pop(index))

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
        last = self._trainer.progress
        if last.broken:
            progress.mark_seed_broken(last, self._trainer.config.train.seed)
        elif all(each.state == "completed" for each in every):
            progress.complete()


def _mean(seeds: tuple[Evaluation, ...]) -> Evaluation:
    by_seed = [each.scores() for each in seeds]
    means = {name: fmean(scores[name] for scores in by_seed) for name in by_seed[0]}
    seconds = sum(each.seconds for each in seeds)
    return seeds[0].model_copy(update=means | {"seconds": seconds, "by_seed": by_seed})
