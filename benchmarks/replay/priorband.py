"""NePS's PriorBand (Mallik et al., 2023), at its defaults."""

import math
from collections.abc import Sequence
from typing import Any

import neps
import numpy as np
import torch

from benchmarks.replay.clock import Player, Run
from benchmarks.replay.flat import FlatSpace, labels
from benchmarks.replay.table import Task
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config


class PriorBand(Player):
    """It takes one config as its prior: the first of `first`, or else the middle of each range."""

    def __init__(self, table: Task, seed: int, first: Sequence[Config] = ()) -> None:
        super().__init__(table, list(range(len(table.rungs))))
        np.random.seed(seed)
        torch.manual_seed(seed)
        self._flat = FlatSpace(table.spec.space)
        known = self._flat.point(first[0]) if first else {}
        space = {name: _parameter(d, known.get(name)) for name, d in self._flat.domains.items()}
        space["fidelity"] = neps.HPOInteger(1, table.rungs[-1] // table.rungs[0], is_fidelity=True)
        self._optimizer = neps.AskAndTell(neps.algorithms.priorband(neps.SearchSpace(space)))
        self._by_id: dict[str, Run] = {}

    def start(self) -> Run | None:
        """NePS has a trial for each config and rung. A promoted run goes on where it stopped."""
        trial = self._optimizer.ask()
        config_id, goal = trial.id.split("_rung_")
        if config_id not in self._by_id:
            self._by_id[config_id] = self.add(self._flat.config(trial.config))
        run = self._by_id[config_id]
        trial.config = dict(trial.config) | self._flat.point(run.curve.config)
        run.handle = trial, int(goal)
        return run

    def goes_on(self, run: Run) -> bool:
        trial, goal = run.handle
        if not run.diverged and run.rung < goal:
            return True
        self._optimizer.tell(trial, math.inf if run.diverged else -float(run.curve.f1[run.rung]))
        return False


def _parameter(domain: Distribution, known: Any) -> Any:
    confidence = "low" if known is None else "medium"
    if isinstance(domain, Choice):
        return neps.HPOCategorical(labels(domain), prior=known, prior_confidence=confidence)
    kind, number = (neps.HPOInteger, round) if domain.integer else (neps.HPOFloat, float)
    low, high = number(domain.low), number(domain.high)
    middle = number(math.sqrt(low * high) if domain.log else (low + high) / 2)
    prior = middle if known is None else known
    return kind(low, high, log=domain.log, prior=prior, prior_confidence=confidence)
