"""Telling a fault that hits every trial from configs that are at fault themselves."""

from typing import NamedTuple

from cluster.run.trial import Trial

# So many errors of storage in a row halt the search, or one for each slot if that is more.
_MAX_OUTSIDE = 3
# So many failed configs in a row halt it. A sampler may well try a dozen near one bad config first.
_MAX_CONFIGS = 30
# In a space where most configs fail, long rows are normal. There a row must also be this many times
# as long as the mean number of failures between two sound configs.
_TIMES_USUAL = 20
# After such a row, up to this many trials with a score go on, to see if the fault hits them too.
_MAX_PROBES = 3


class _Failure(NamedTuple):
    trial: Trial
    rungs_reached: int
    reason: str
    outside: bool


class Failures:
    """The failures in a row. One is forgotten once any trial gets past the rung that it missed."""

    def __init__(self, trials: list[Trial], retried: list[Trial]) -> None:
        """`retried` have failed before. They do not count again, so a resume gets beyond them."""
        self._trials = trials
        self._retried = {trial.number for trial in retried}
        self._row: list[_Failure] = []

    @property
    def suspects(self) -> list[Trial]:
        """The trials that may have failed through no fault of their own."""
        return [failure.trial for failure in self._row]

    def add(self, trial: Trial, outside: bool) -> None:
        self._row.append(_Failure(trial, len(trial.evaluations), trial.reason, outside))

    def passed(self, rungs: int) -> None:
        """A trial has reached so many rungs."""
        self._row = [failure for failure in self._row if failure.rungs_reached >= rungs]

    def hit_scored_trials(self) -> bool:
        """Whether the last few failures were all of trials that had been sound."""
        return all(failure.rungs_reached for failure in self._row[-_MAX_PROBES:])

    def of_storage(self) -> str:
        """Why the search must halt at once; empty if it need not."""
        row = [failure for failure in self._row if failure.outside]
        running = sum(trial.state == "running" for trial in self._trials)
        return _sentence(row) if len(row) >= max(_MAX_OUTSIDE, running + 1) else ""

    def of_every_config(self) -> str:
        """Why it must halt unless another trial proves sound; empty if it need not."""
        row = [f for f in self._row if not f.outside and f.trial.number not in self._retried]
        if len(row) < _MAX_CONFIGS:
            return ""
        suspects = {trial.number for trial in self.suspects}
        others = [trial for trial in self._trials if trial.number not in suspects]
        failed = sum(trial.state == "failed" for trial in others)
        sound = sum(bool(trial.evaluations) and not trial.broken for trial in others)
        return _sentence(row) if len(row) * max(1, sound) >= _TIMES_USUAL * failed else ""


def _sentence(row: list[_Failure]) -> str:
    return (
        f"trials failed {len(row)} times in a row, so the search stopped. "
        f"The first error, of trial {row[0].trial.number}: {row[0].reason}"
    )
