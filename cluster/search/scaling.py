"""What a longer training is worth: the error, 100 less F1, falls as a power of the length."""

import math
from typing import TYPE_CHECKING

from cluster.run.time_budget import TimeBudget
from cluster.run.trial import Trial

if TYPE_CHECKING:  # the analysis imports this file, and must not import torch
    from cluster.spec.spec import Spec

_MIN_EXPONENT, _MAX_EXPONENT = 0.02, 0.15
# Unless the spec says otherwise, more epochs than these are taken to gain nothing.
MAX_EPOCHS_FROM_SCRATCH, MAX_EPOCHS_FINE_TUNED = 30, 3


def max_epochs(spec: "Spec", budget: TimeBudget) -> float:
    """The longest training that is thought to help."""
    if budget.search:  # which has replaced the spec's length
        return budget.search.max_epochs
    if spec.retrain.epochs:
        return spec.retrain.epochs
    if not spec.starts():
        return max(spec.length().epochs or 0, MAX_EPOCHS_FROM_SCRATCH)
    return spec.length().epochs or MAX_EPOCHS_FINE_TUNED


def exponent(trial: Trial) -> float:
    """From a complete trial's last two rungs.

    Half of the gain between them is put down to the rate's decay, and not to the length.
    """
    if len(trial.evaluations) < 2:
        return (_MIN_EXPONENT + _MAX_EXPONENT) / 2
    before, last = trial.evaluations[-2:]
    fall = math.log((101 - before.f1) / (101 - last.f1)) / math.log(last.examples / before.examples)
    return min(max(fall / 2, _MIN_EXPONENT), _MAX_EXPONENT)


def f1_at(examples: float, trial: Trial, f1: float, power: float) -> float:
    """The F1 of a complete trial's config at another length, if it has `f1` at its own."""
    return 100 - (100 - f1) * (max(1, examples) / trial.evaluations[-1].examples) ** -power


def pace(trial: Trial, trainings: int) -> float:
    """Examples a second of each of a trial's `trainings`."""
    return trainings * trial.examples / max(trial.train_seconds or trial.seconds, 1e-6)
