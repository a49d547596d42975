"""Syne Tune's ASHA with conformal quantile regression (Salinas et al., 2023), at its defaults."""

from datetime import datetime

import numpy as np
from syne_tune import config_space
from syne_tune.backend.trial_status import Trial
from syne_tune.optimizer.baselines import ASHACQR
from syne_tune.optimizer.scheduler import SchedulerDecision

from benchmarks.replay.clock import Player, Run
from benchmarks.replay.flat import FlatSpace, labels
from benchmarks.replay.table import Task
from search_spaces.distributions import Choice, Distribution

_FIRST_RUNG = 1  # a ninth of a training, as for the other peers with ASHA


class Cqr(Player):
    def __init__(self, table: Task, seed: int) -> None:
        super().__init__(table, list(range(_FIRST_RUNG, len(table.rungs))))
        np.random.seed(seed)  # which scikit-learn draws from
        self._flat = FlatSpace(table.spec.space)
        self._worst = 0.0
        self._scheduler = ASHACQR(
            {name: _domain(domain) for name, domain in self._flat.domains.items()},
            metric="f1",
            time_attr="examples",
            max_t=table.rungs[-1],
            grace_period=table.rungs[_FIRST_RUNG],
            do_minimize=False,
            random_seed=seed,
        )

    def start(self) -> Run | None:
        asked = self._scheduler.suggest().config
        run = self.add(self._flat.config(asked))
        run.handle = Trial(run.number, asked | self._flat.point(run.curve.config), datetime.now())
        self._scheduler.on_trial_add(run.handle)
        return run

    def goes_on(self, run: Run) -> bool:
        """A diverged run is reported with the worst score so far, since an error is ignored."""
        f1 = self._worst if run.diverged else run.curve.f1[run.rung]
        self._worst = min(self._worst, f1)
        result = {"f1": f1, "examples": self.table.rungs[max(run.rung, _FIRST_RUNG)]}
        decision = self._scheduler.on_trial_result(run.handle, result)
        return decision == SchedulerDecision.CONTINUE


def _domain(domain: Distribution) -> config_space.Domain:
    if isinstance(domain, Choice):
        return config_space.choice(labels(domain))
    if domain.integer:
        kind = config_space.lograndint if domain.log else config_space.randint
        return kind(int(domain.low), int(domain.high))
    return (config_space.loguniform if domain.log else config_space.uniform)(
        domain.low, domain.high
    )
