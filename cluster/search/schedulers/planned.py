"""Successive halving that plans backwards from the end of the budget.

It promotes as ASHA does, with two changes. While new configs are being tried it promotes fewer,
since a sampler that learns will find better ones; but the more the later rungs contradict the
first, the nearer it comes to ASHA's number. And it sets the end of a time budget aside for the
later rungs, as in Liaw et al. (2019), "HyperSched: Dynamic Resource Reallocation for Model
Development on a Deadline".

Nothing is fixed in advance, so the plan follows the slots, the trials' pace and an extended budget.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile
from statistics import median

from cluster.run.trial import Trial
from cluster.search.schedulers import Scheduler
from cluster.search.schedulers.asha import Asha
from trainables.state.causes import Cause, HeldBack

# By the end of the screening, this share of what ASHA would promote has gone on, if the first rung
# is believed. At its start, the share is half as large.
_PROMOTED_SHARE = 0.6
# After it, up to this many more for each slot go past each rung, if ASHA would promote them.
_MORE_A_SLOT = 4
# The time set aside for the step to a rung is what a leader needs for it, with a margin. To that
# comes a share of the whole time: for the last step, and for the steps before it together.
_MARGIN, _LAST_STEP_SHARE, _OTHER_STEPS_SHARE = 1.15, 0.05, 0.1
# In a short search that would leave hardly any time for screening. So if it comes to over 70% of
# the time, it is cut to 40%, and few trials but the favourite are trained to the end.
_MAX_SET_ASIDE, _SET_ASIDE_IF_SHORT = 0.7, 0.4
_LEADERS = 2  # the best of each rung: the plan goes by their pace, and never leaves them behind


class Planned(Asha):
    def judge(self, trial: Trial, rung: int) -> Cause | None:
        if cause := super().judge(trial, rung):
            return cause
        if self._is_exempt(trial, rung) or self._lets_on(trial, rung):
            return None
        place, rivals = self._rung_results.place(trial, rung), len(self._rung_results.by_rung[rung])
        return HeldBack(place=place, rivals=rivals, examples=self._search.rungs[rung])

    def promotions(self) -> Iterator[Trial]:
        for rung in reversed(range(self._search.last_rung)):
            yield from takewhile(partial(self._lets_on, rung=rung), self._promotable(rung))

    def reserves(self) -> Iterator[Trial]:
        """At each rung, as many of the best that wait as would go on if the screening ended now."""
        search = self._search
        for rung, ranked in enumerate(self._rung_results.by_rung[:-1]):
            waiting = (t for t in ranked if t.state == "stopped" and len(t.evaluations) == rung + 1)
            likely = waiting if search.may_start() else self._promotable(rung)
            yield from islice(likely, max(0, math.ceil(self._in_all(rung) - self._gone_on(rung))))

    def _quota(self, rung: int) -> int:
        """Near the deadline it is rounded up, so that even a rung's only trial may go on."""
        quota = super()._quota(rung)
        if self._search.budget.left > self._set_aside()[rung]:
            return quota
        size = len(self._rung_results.by_rung[rung])
        return max(quota, math.ceil(size / self._search.settings.reduction))

    def _lets_on(self, trial: Trial, rung: int) -> bool:
        """Whether the plan has room for one more trial to go past a rung."""
        search, budget, set_aside = self._search, self._search.budget, self._set_aside()
        if not search.settings.promotion:
            return True
        gone_on = self._gone_on(rung, apart_from=trial)
        if not search.may_start() or budget.left <= set_aside[rung]:
            # The very best always go on, even if the room was used up before a budget was extended.
            return gone_on < self._in_all(rung) or self._rung_results.place(trial, rung) <= _LEADERS
        by_time = budget.spent / (budget.seconds - set_aside[0])
        by_count = search.own_trials / min(budget.trials, search.space_size)
        return gone_on < self._while_screening(rung) * (1 + min(1.0, max(by_time, by_count))) / 2

    def _gone_on(self, rung: int, apart_from: Trial | None = None) -> int:
        return sum(
            len(trial.evaluations) > rung + 1 or trial.state == "running"
            for trial in self._rung_results.by_rung[rung]
            if trial is not apart_from
        )

    def _while_screening(self, rung: int) -> float:
        share = _PROMOTED_SHARE + (1 - _PROMOTED_SHARE) * self._rung_results.doubt
        return len(self._rung_results.by_rung[rung]) * share / self._search.settings.reduction

    def _in_all(self, rung: int) -> float:
        return self._while_screening(rung) + _MORE_A_SLOT * self._search.slots

    def _set_aside(self) -> list[float]:
        """For each early rung: how many seconds before the deadline its screening ends."""
        search, total = self._search, self._search.budget.seconds
        leaders = [trial for ranked in self._rung_results.by_rung for trial in ranked[:_LEADERS]]
        if total == math.inf or not leaders:
            return [0.0] * search.last_rung
        pace = median(search.whole_seconds(trial) / search.length(trial) for trial in leaders)
        rungs = [*search.rungs[:-1], median(map(search.length, leaders))]
        set_aside, seconds = list[float](), 0.0
        for rung in reversed(range(search.last_rung)):
            share = _OTHER_STEPS_SHARE / (search.last_rung - 1) if set_aside else _LAST_STEP_SHARE
            seconds += _MARGIN * pace * (rungs[rung + 1] - rungs[rung]) + share * total
            set_aside.insert(0, seconds)
        if seconds <= _MAX_SET_ASIDE * total:
            return set_aside
        return [each / seconds * _SET_ASIDE_IF_SHORT * total for each in set_aside]


def most_reserves(trials: int, slots: int, reduction: int) -> int:
    """About how many checkpoints it keeps at one rung. The most wait when half are screened."""
    return math.ceil(trials / reduction / 8) + _MORE_A_SLOT * slots


SCHEDULER: type[Scheduler] = Planned
