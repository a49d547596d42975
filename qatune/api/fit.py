"""`fit`: search, train the final model and score it, within one time budget."""

from dataclasses import dataclass
from typing import Any

from cluster.backends.ray_cluster import ray_backend
from cluster.run.best import read_best
from cluster.run.moves import open_spec
from cluster.run.record import RunRecord, open_run_folder
from cluster.run.resume.rerun import new_run_folder, run_to_continue
from cluster.run.time_budget import TimeBudget, seconds_of, unfinished_fit, with_time
from cluster.search.observer import Observer
from cluster.spec.spec import SpecSource
from cluster.workflows import searches
from cluster.workflows.fit import Fit
from qa_models.errors import InputError
from qatune.analysis.run import Run
from qatune.api.retrain import RetrainResult
from qatune.api.search import with_next_spec
from qatune.io.progress import FitMeter
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Folder, Location, open_folder


@dataclass(frozen=True, repr=False)
class FitResult(RetrainResult):
    """The final model's folder and scores, and the run that it is in."""

    run: Run


def fit(
    spec: SpecSource,
    time: str | float,
    out: Location | None = None,
    overrides: Overrides = (),
    *,
    address: str | None = None,
    resume: bool = False,
    observer: Observer | None = None,
) -> FitResult:
    """Write the best model that `time` ("20m", or seconds) allows to `RUN/best`.

    The other arguments are those of `search`. If it is interrupted, `qatune.resume` goes on with
    the time that is left. Without an `observer`, notes and progress go to standard error.
    """
    budget = TimeBudget(command="fit", seconds=seconds_of(time)).with_startup()
    loaded = open_spec(spec, with_time(overrides, time))
    folder = open_folder(out or (resume and run_to_continue(loaded)) or new_run_folder(loaded))
    with FitMeter() as meter, meter.showing_notes(unless=observer):
        observer, backend = observer or meter, ray_backend(address)
        if not (resume and folder.has("run.backup.json")):
            work = Fit(budget, address, observer)
            record = searches.start(loaded, folder, backend, observer, fit=work)
        elif stored := _stored_budget(folder, budget.seconds):
            work, size = Fit(stored, address, observer), stored.search
            if size:
                loaded = open_spec(
                    spec, [*read_overrides(overrides), *read_overrides(size.overrides())]
                )
            record = searches.resume(folder, backend, observer, given=loaded, fit=work)
        else:
            return _finished(RunRecord.open(folder.location))
    assert work.model
    return FitResult(*work.model, with_next_spec(record))


def _stored_budget(folder: Folder, seconds: float) -> TimeBudget | None:
    """The run's budget, with `seconds` as its total. None if it has no work left."""
    if not (budget := unfinished_fit(open_run_folder(folder.location))):
        return None
    budget.seconds = max(budget.seconds, seconds)  # `resume --time` may have extended it
    return budget.with_startup()


def _finished(record: RunRecord) -> FitResult:
    result: dict[str, Any] | None = read_best(record, "result")
    if not result:
        raise InputError(
            f"{record.folder}: was not begun by `fit`. Give `qatune resume`, and then "
            "`qatune retrain --time`."
        )
    return FitResult((record.folder / "best").location, result, Run(record))
