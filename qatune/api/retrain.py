"""`retrain`: train the leaders again, pick by validation, and only then score on test."""

from dataclasses import dataclass
from typing import Any

from cluster.run.record import open_run_folder
from cluster.run.time_budget import TimeBudget, seconds_of
from cluster.search.observer import Observer, notifying
from cluster.workflows.retraining import flow
from cluster.workflows.retraining.options import Options
from cluster.workflows.retraining.summary import retraining_sentences
from qatune.api.train import Scores
from qatune.io.progress import RetrainingMeter
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Location


@dataclass(frozen=True)
class RetrainResult:
    """The retrained model's folder and scores."""

    folder: Location
    details: dict[str, Any]  # as in the folder's result.json

    def __repr__(self) -> str:
        where = self.details["scored_on"]
        (low, high), scores = self.details["interval"]["f1"], self.details[where]
        return (
            f"<{type(self).__name__} {self.folder}: {scores['em']:.1f} EM and {scores['f1']:.1f} "
            f"F1 ({low:.1f} to {high:.1f}) on {where}>"
        )

    @property
    def validation(self) -> Scores:
        """`em`, `f1` and `loss`, as means over the winner's seeds."""
        return self.details["validation"]

    @property
    def test(self) -> Scores | None:
        return self.details["test"]

    def sentences(self) -> list[str]:
        return retraining_sentences(self.details)


def retrain(
    run: Location,
    overrides: Overrides = (),
    *,
    top: int = 1,
    seeds: int | None = None,
    address: str | None = None,
    observer: Observer | None = None,
    baseline: bool = True,
    trial: int | None = None,
    refit: bool = True,
    time: str | float | None = None,
) -> RetrainResult | None:
    """Train the `top` trials on `seeds` fresh seeds each, and write the best to `RUN/best`.

    `trial` is the number of one to take in their place, such as a quicker one.

    It reuses whatever the search or an earlier call has trained, and concludes from the trainings
    that finish. An earlier `best` is kept as `best-1`, `best-2` and so on; if it is clearly better,
    the new model gets that name instead. With the address of a Jobs API it submits the work, and
    returns None.

    With `refit`, the model is trained on the validation questions too, if those were a real share
    of the training data.

    With `time` ("30m", or seconds), one trial is trained for as long as fits, with no baseline.

    `baseline` compares the winner with the default config, which takes one more training, and with
    the untuned model that it started from. Without an `observer`, progress goes to standard error.
    """
    options = Options(top, seeds, trial, baseline, refit)
    budget = None if time is None else _budget(run, seconds_of(time), options, overrides)
    with RetrainingMeter() as meter, notifying(observer) if observer else meter.showing_notes():
        written = flow.retrain(run, overrides, options, address, observer or meter, budget)
    return written and RetrainResult(*written)


def _budget(run: Location, seconds: float, options: Options, overrides: Overrides) -> TimeBudget:
    """What the same call has left, if it was interrupted, and otherwise a new budget."""
    flags = options.flags() + [f"{key}={node.plain()}" for key, node in read_overrides(overrides)]
    old = TimeBudget.read(open_run_folder(run))
    is_same = old and (old.command, old.seconds, old.flags) == ("retrain", seconds, flags)
    if old and is_same and not old.is_done:
        return old.with_startup()
    new = TimeBudget(
        command="retrain", seconds=seconds, flags=flags, search=old.search if old else None
    )
    return new.with_startup()
