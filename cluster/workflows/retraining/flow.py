"""The steps of a retraining: train, select by validation score, then score on test data."""

import json
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.backends.in_process import InProcess
from cluster.backends.ray_cluster import ray_backend
from cluster.logs import get_logger
from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_jobs_address
from cluster.run import inputs
from cluster.run.record import RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.search.limits import affects_cost
from cluster.search.observer import Observer
from cluster.workflows import submission
from cluster.workflows.model_folder import plain_history, replacing_best, write_model
from cluster.workflows.retraining.candidates import Candidate, candidates, default_candidate
from cluster.workflows.retraining.final_scores import score
from cluster.workflows.retraining.selection import Selection, choose
from cluster.workflows.retraining.summary import retraining_sentences
from cluster.workflows.retraining.trainings import Retraining, retraining
from qa_models.scoring.seen import SEEN_FILE
from search_spaces.errors import SpecError
from search_spaces.overrides import Overrides, read_overrides
from trainables.storage import Location

logger = get_logger(__name__)

_RAY_STARTUP_SECONDS = 30  # about what it takes to start Ray and its workers


def retrain(
    run: Location,
    overrides: Overrides,
    top: int,
    seeds: int | None,
    address: str | None,
    observer: Observer,
    baseline: bool = True,
    trial: int | None = None,
) -> tuple[Location, dict[str, Any]] | None:
    """Return the model's folder and its result.json, or None if a job was submitted instead.

    With `baseline`, a spec that has no reference gets one more training, of the default config.
    """
    record, overrides = RunRecord.open(run), read_overrides(overrides)
    selected = candidates(record, top, seeds, overrides, trial)
    if address and is_jobs_address(address):
        given = {"top": top, "seeds": seeds, "trial": trial}
        flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
        flags += [] if baseline else ["--no-baseline"]
        _submit(record, selected, address, flags, overrides)
        return None
    submission.forget_job(record.folder, "retrain")
    default = _default(record, selected, overrides) if baseline else None
    added = [default] if default and default.trial is None else []
    backend = _backend(address, record, selected, added)
    with retraining(record, selected + added, overrides, backend, observer) as trained:
        selection = choose(record, selected, default)
        if any(affects_cost(key) for key, _ in overrides):
            _warn_over_limits(record, selection)
        documents = score(trained, selection, baseline)
        documents["result"]["compute"] = _compute(record, selected + added)
        return _save(record, trained, selection, documents), documents["result"]


def _default(
    record: RunRecord, selected: list[Candidate], overrides: Overrides
) -> Candidate | None:
    if any(each.reference for each in selected):
        return None
    try:
        default = default_candidate(record, selected, overrides)
        default.spec.audit(record.info.data["train_questions"])
    except SpecError as error:
        logger.warning(f"The winner cannot be compared with {error} Name a search.reference.")
        return None
    if default.trial is None:
        logger.info(
            f"One more training is added: {default.spec.single().model.name} with qatune's "
            "defaults for what was searched, to show what the search has gained. "
            "--no-baseline (in Python, baseline=False) leaves it out."
        )
    return default


def _warn_over_limits(run: RunRecord, selection: Selection) -> None:
    for name, limit in stored_spec(run).search.limits:
        if limit and (value := getattr(selection.kept, name) or 0) > limit:
            logger.warning(
                f"With --set, the model is over search.limits.{name}: "
                f"{round(value, 1):,} against {limit:,}."
            )


def _compute(run: RunRecord, retrained: list[Candidate]) -> dict[str, float]:
    """Seconds of training and validating, added up over the trainings."""
    trials = [trial for trial in run.trials if trial.origin is None]
    return {
        "trials": len(trials),
        "search_seconds": sum(trial.seconds for trial in trials),
        "search_wall_seconds": run.info.seconds,
        "retraining_seconds": sum(t.seconds for each in retrained for t in each.trainings),
    }


def _submit(
    record: RunRecord,
    selected: list[Candidate],
    address: str,
    flags: list[str],
    overrides: Overrides,
) -> None:
    submission.refuse_other_data(overrides)
    jobs_api.check_cluster(address)
    submission.refuse_active_job(record.folder)
    spec = stored_spec(record)
    submission.ship_if_local(record, spec)
    readers = spec.readers.union(*(candidate.spec.readers for candidate in selected))
    changes = [f"--set={k}={json.dumps(node.plain())}" for k, node in read_overrides(overrides)]
    jobs_api.send(address, record.folder, readers, "retrain", flags + changes)


def _backend(
    address: str | None, run: RunRecord, selected: list[Candidate], added: list[Candidate]
) -> Backend:
    """Choose the back end. Without an address, use Ray only if trainings can run in parallel."""
    several = sum(len(each.trainings) for each in selected) > 1
    # The baseline alone justifies Ray only if it is long, and takes no GPU from the winner.
    if added and not preflight.this_machine()["gpus"]:
        several |= max(trial.seconds for trial in run.trials) > _RAY_STARTUP_SECONDS
    spec, have = selected[0].spec, preflight.this_machine()
    may_share = (
        spec.resources.measures_gpus and have["gpus"] and have["cpus"] >= 2 * spec.resources.cpus
    )
    if address or (several and (may_share or preflight.local_slots(spec) > 1) and find_spec("ray")):
        return ray_backend(address)
    return InProcess()


def _save(
    run: RunRecord, trained: Retraining, selection: Selection, documents: dict[str, Any]
) -> Location:
    plan = trained.plan
    job = trained.job(selection.kept).model_copy(update={"data": str(plan.data.folder), "gpus": 0})
    training = job.load_finished(None)
    # A submitted run trains on copies in a node's cache, and its spec should name the originals.
    copies, given = inputs.shipped(run.folder), run.info.spec["data"]
    originals = {k: given[k] for k, v in plan.spec.data if copies.get(f"data.{k}", ...) == v}
    spec = replace(selection.winner.spec, data=plan.spec.data.model_copy(update=originals))
    findings = retraining_sentences(documents["result"])
    documents = documents | {"history": plain_history(training.history)}
    model = training.model()
    with replacing_best(run.folder) as folder:
        folder.write(SEEN_FILE, plan.seen(training.config.start).to_json())
        write_model(folder, model, spec, training.config, documents, findings)
    return (run.folder / "best").location
