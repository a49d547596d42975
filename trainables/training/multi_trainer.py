"""Train one config on several seeds or folds, behind the interface of one `Trainer`.

The trainings take turns in one slot, each up to the next rung. Only the active one holds a reader;
the others are kept as snapshots.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from qa_models.inference.answers import median_threshold
from trainables.state import question_scores
from trainables.state.progress import Evaluation, Progress
from trainables.system.process import release_gpu_memory
from trainables.training.trainer import Trainer

Snapshot = tuple[dict[str, Tensor], dict[str, Any]]


class MultiTrainer:
    def __init__(
        self, build: Callable[[int, int], Trainer], seeds: int, fold_sizes: Sequence[int] = (1,)
    ) -> None:
        """`build(n, fold)` returns a new trainer on that fold, with the config's seed plus `n`.

        `fold_sizes` has each fold's number of validation questions.
        """
        self._build, self._seeds, self._fold_sizes = build, seeds, fold_sizes
        self._active, self._trainer = 0, build(0, 0)
        self._snapshots: dict[int, Snapshot] = {}
        count = seeds * len(fold_sizes)
        self._progresses = [self._trainer.progress.model_copy(deep=True) for _ in range(count)]
        self.progress = self._trainer.progress.model_copy(deep=True)

    def advance(self, seconds: float = math.inf) -> None:
        scored = [len(progress.evaluations) for progress in self._progresses]
        self.switch_to(scored.index(min(scored))).advance(seconds)
        self._progresses[self._active] = self._trainer.progress
        self._combine()

    def report(self) -> dict[str, Any]:
        """The history is the first training's, or that of one that broke."""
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

    def switch_to(self, index: int) -> Trainer:
        """Make a training the active one. They are numbered by seed, and within a seed by fold."""
        if index != self._active:
            self._snapshots[self._active] = self._trainer.snapshot()
            del self._trainer
            release_gpu_memory()
            self._active, self._trainer = index, self._build(*divmod(index, len(self._fold_sizes)))
            if index in self._snapshots:
                self._trainer.restore(*self._snapshots.pop(index))
        return self._trainer

    def _combine(self) -> None:
        """Steps and scores are means, and times are sums. One broken training ends them all."""
        progress, every = self.progress, self._progresses
        for name in ("step", "examples"):
            setattr(progress, name, sum(getattr(each, name) for each in every) // len(every))
        for name in ("seconds", "train_seconds", "cpu_seconds"):
            setattr(progress, name, sum(getattr(each, name) for each in every))
        for name in ("peak_memory_mb", "peak_gpu_mb", "batch_parts"):
            setattr(progress, name, max(getattr(each, name) for each in every))
        progress.latency_ms = every[0].latency_ms
        rungs = zip(*(each.evaluations for each in every), strict=False)
        progress.evaluations = [self._mean(scores) for scores in rungs]
        if self._trainer.progress.broken:
            progress.mark_part_broken(self._trainer.progress, self._active_name())
        elif all(each.state == "completed" for each in every):
            if all(each.question_f1 for each in every):
                f1 = np.concatenate([question_scores.unpack(each.question_f1) for each in every])
                progress.question_f1 = question_scores.pack(f1.reshape(self._seeds, -1).mean(0))
            progress.complete()

    def _active_name(self) -> str:
        seed = [f"seed {self._trainer.config.train.seed}"] * (self._seeds > 1)
        fold = [f"fold {self._trainer.data.fold}"] * (len(self._fold_sizes) > 1)
        return " and ".join(seed + fold)

    def _mean(self, trainings: tuple[Evaluation, ...]) -> Evaluation:
        """Every question counts the same. The threshold is the median of the first seed's folds."""
        count = len(self._fold_sizes)
        seeds = [trainings[first : first + count] for first in range(0, len(trainings), count)]
        by_seed = [_mean_scores([e.scores() for e in folds], self._fold_sizes) for folds in seeds]
        changes = {
            "seconds": sum(each.seconds for each in trainings),
            "by_seed": by_seed if self._seeds > 1 else [],
            "threshold": median_threshold([each.threshold for each in seeds[0]]),
        }
        return trainings[0].model_copy(update=_mean_scores(by_seed) | changes)


def _mean_scores(
    scores: list[dict[str, float]], weights: Sequence[int] | None = None
) -> dict[str, float]:
    return {name: fmean([each[name] for each in scores], weights) for name in scores[0]}
