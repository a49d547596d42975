"""Halting a search in which every trial fails, without halting for a few bad configs."""

from typing import NamedTuple

from cluster.run.trial import Trial

# This many storage errors in a row halt the search, or one for each slot if that is more.
_MAX_STORAGE_ERRORS = 3
# This many failed configs in a row halt it. A sampler may well try a dozen near one bad config.
_MAX_FAILED_CONFIGS = 30
# Where most configs fail, long streaks are normal. So a streak must also be this many times the
# mean number of failures between two healthy configs.
_MIN_STREAK_RATIO = 20
# After such a streak, up to this many scored trials continue, to see whether they fail too.
_MAX_PROBE_TRIALS = 3


class _Failure(NamedTuple):
    trial: Trial
    rungs_reached: int
    reason: str
    infrastructure: bool


class FailureStreak:
    """Consecutive failures. A failure is dropped once any trial reaches the rung that it missed."""

    def __init__(self, trials: list[Trial], retried: list[Trial]) -> None:
        """`retried` failed before the resume. They are not counted again, so it gets past them."""
        self._trials = trials
        self._retried = {trial.number for trial in retried}
        self._streak: list[_Failure] = []

    @property
    def suspects(self) -> list[Trial]:
        """The trials that may have failed through no fault of their own."""
        return [failure.trial for failure in self._streak]

    def add(self, trial: Trial, infrastructure: bool) -> None:
        """Record a failure. `infrastructure` means that storage or Ray caused it."""
        self._streak.append(_Failure(trial, len(trial.evaluations), trial.reason, infrastructure))

    def clear_below(self, rungs: int) -> None:
        """Drop the failures of trials that had reached fewer than this many rungs."""
        self._streak = [failure for failure in self._streak if failure.rungs_reached >= rungs]

    def affects_scored_trials(self) -> bool:
        """Whether the last few failures were all of trials that had reached a rung."""
        return all(failure.rungs_reached for failure in self._streak[-_MAX_PROBE_TRIALS:])

    def storage_error(self) -> str:
        """The message to halt with at once, if storage keeps failing; otherwise empty."""
        streak = [failure for failure in self._streak if failure.infrastructure]
        running = sum(trial.state == "running" for trial in self._trials)
        return _halt_message(streak) if len(streak) >= max(_MAX_STORAGE_ERRORS, running + 1) else ""

    def config_error(self) -> str:
        """The message to halt with unless another trial proves healthy; empty if all is well."""
        streak = [
            f for f in self._streak if not f.infrastructure and f.trial.number not in self._retried
        ]
        if len(streak) < _MAX_FAILED_CONFIGS:
            return ""
        suspects = {trial.number for trial in self.suspects}
        others = [trial for trial in self._trials if trial.number not in suspects]
        failed = sum(trial.state == "failed" for trial in others)
        healthy = sum(bool(trial.evaluations) and not trial.broken for trial in others)
        return (
            _halt_message(streak)
            if len(streak) * max(1, healthy) >= _MIN_STREAK_RATIO * failed
            else ""
        )


def _halt_message(streak: list[_Failure]) -> str:
    return (
        f"trials failed {len(streak)} times in a row, so the search stopped. "
        f"The first error, of trial {streak[0].trial.number}: {streak[0].reason}"
    )
