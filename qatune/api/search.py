"""`check`, `search`, `submit` and `resume`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cluster.backends.ray_cluster import ray_backend
from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_jobs_address
from cluster.run.moves import open_spec
from cluster.run.record import RunRecord
from cluster.run.resume.rerun import new_run_folder, run_to_continue
from cluster.run.time_budget import seconds_of, unfinished_fit, with_time
from cluster.run.transfer_history import collect_history
from cluster.search.observer import Observer
from cluster.spec.plan import Plan
from cluster.spec.spec import SpecSource
from cluster.workflows import checks, searches, submission
from cluster.workflows.fit import Fit
from qa_models.errors import InputError
from qatune.analysis.run import Run
from qatune.io.progress import FitMeter
from search_spaces.overrides import Overrides
from trainables.storage import Location, open_folder


def check(
    spec: SpecSource, overrides: Overrides = (), *, address: str | None = None, smoke: bool = False
) -> Plan:
    """Validate a spec and its data. Without `address`, Ray is not started.

    What this machine lacks is then only in the plan's notes, since the search may run elsewhere.
    `address` is a cluster to join, or its Jobs API.
    """
    loaded = open_spec(spec, overrides)
    collect_history(loaded)
    return checks.check(loaded, address, smoke)


def search(
    spec: SpecSource,
    out: Location | None = None,
    overrides: Overrides = (),
    *,
    address: str | None = None,
    resume: bool = False,
    observer: Observer | None = None,
    callbacks: Sequence[Any] = (),
    sampler: Any = None,
) -> Run:
    """Run a search into the new folder `out`, by default `runs/NAME`.

    `address` joins a running Ray cluster. With `resume`, the run in `out` is continued, or by
    default the interrupted one of this name, with any changes that `resume` would take.
    `callbacks` are Ray Tune's, and `sampler` is an Optuna sampler in place of `search.sampler`.
    Ctrl-C raises `KeyboardInterrupt`, once the run is in a state that can be continued.
    """
    searches.check_sampler(sampler)
    loaded, observer = open_spec(spec, overrides), observer or Observer()
    folder = open_folder(out or (resume and run_to_continue(loaded)) or new_run_folder(loaded))
    backend = ray_backend(address, callbacks)
    if not (resume and folder.has("run.backup.json")):
        return with_next_spec(searches.start(loaded, folder, backend, observer, sampler))
    return with_next_spec(searches.resume(folder, backend, observer, given=loaded, sampler=sampler))


def submit(
    spec: SpecSource,
    out: Location,
    overrides: Overrides = (),
    *,
    address: str,
    time: str | float | None = None,
) -> Run:
    """Send a search to the Ray Jobs API at `address`, with the code and local data, and return.

    `out` must be on S3, or in a folder that this machine and all nodes share. With `time`, the
    job is a `fit`.
    """
    seconds = None if time is None else seconds_of(time)
    loaded = open_spec(spec, with_time(overrides, time))
    return Run(submission.submit(loaded, open_folder(out), address, seconds))


def resume(
    run: Location,
    trials: int | None = None,
    time: str | float | None = None,
    overrides: Overrides = (),
    *,
    address: str | None = None,
    observer: Observer | None = None,
    callbacks: Sequence[Any] = (),
    sampler: Any = None,
) -> Run:
    """Continue a search. `trials` raises its total, and `time` ("30m", or seconds) is added.

    A submitted run is submitted again, unless `address` says otherwise: "local" continues it here.
    A run does not store the `sampler` that `search` was given, so give it again.

    An interrupted `fit` goes on to its model, and `time` is added to its whole budget.
    """
    searches.check_sampler(sampler)
    folder = RunRecord.open(run).folder
    job = jobs_api.SubmittedJob.of(folder)
    address = address or (job.checked_address() if job else None)
    if address and is_jobs_address(address):
        if sampler:
            raise InputError(
                f"{folder}: is a submitted run, to which a sampler object cannot be sent. "
                "Set search.sampler instead."
            )
        return Run(submission.resubmit(folder, address, trials, time, overrides))
    submission.forget_job(folder, "resume", "retrain")
    backend, budget = ray_backend(address, callbacks), unfinished_fit(folder, time)
    if budget and budget.final and trials is not None:
        raise InputError(f"--trials: {folder} is in its final training. Let that end first.")
    with FitMeter() as meter:
        observer = observer or meter
        fit = Fit(budget.with_startup(), address, observer) if budget else None
        changes = trials, None if fit else time, overrides
        record = searches.resume(folder, backend, observer, *changes, sampler=sampler, fit=fit)
    return with_next_spec(record)


def with_next_spec(record: RunRecord) -> Run:
    run = Run(record)
    with suppress(InputError):  # the search is done, and `audit` can write this later
        run.write_next_spec()
    return run
