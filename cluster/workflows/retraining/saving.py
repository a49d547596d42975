"""Write the retrained model as `RUN/best`, or beside it if that one is clearly better."""

from dataclasses import replace
from typing import Any

from cluster.logs import get_logger
from cluster.run import inputs
from cluster.run.best import read_best
from cluster.run.objective import f1_difference_error
from cluster.run.record import RunRecord
from cluster.workflows.model_folder import (
    creating,
    name_beside_best,
    plain_history,
    replacing_best,
    write_model,
)
from cluster.workflows.retraining.selection import Selection
from cluster.workflows.retraining.summary import retraining_sentences
from cluster.workflows.retraining.trainings import Retraining
from qa_models.scoring.seen import SEEN_FILE
from trainables.storage import Location
from trainables.worker.scoring import finished_trainers

logger = get_logger(__name__)


def better_present_f1(run: RunRecord, result: dict[str, Any], questions: int) -> float | None:
    """The validation F1 of `RUN/best`, if it beats the result's by more than a standard error."""
    present = read_best(run, "result")
    if not present or not present.get("evaluations"):
        return None
    digest = present.get("validation_digest", run.info.data.get("validation_digest"))
    if digest != result["validation_digest"]:
        logger.info(
            "The run's best model was validated on other questions, so the two do not compare. "
            f"It is moved to {name_beside_best(run.folder)}."
        )
        return None
    # These are of the saved seeds. A mean over fresh seeds would lose to a search's lucky score.
    f1, new_f1 = (each["evaluations"][-1]["f1"] for each in (present, result))
    return f1 if f1 - new_f1 > f1_difference_error(questions) else None


def save(
    run: RunRecord, trained: Retraining, selection: Selection, documents: dict[str, Any]
) -> Location:
    plan, kept, result = trained.plan, selection.kept, documents["result"]
    job = trained.job(kept).model_copy(update={"data": str(plan.data.folder), "gpus": 0})
    training = next(finished_trainers(job, None))
    # A submitted run trains on copies in a node's cache, and its spec should name the originals.
    copies, given = inputs.shipped(run.folder), run.info.spec["data"]
    originals = {k: given[k] for k, v in plan.spec.data if copies.get(f"data.{k}", ...) == v}
    spec = replace(selection.winner.spec, data=plan.spec.data.model_copy(update=originals))
    documents = documents | {"history": plain_history(training.history)}
    config = training.config
    if kept.total_steps:  # a deadline has set its length
        config = config.with_length(training.rungs[-1])
        if (config.train.warmup_steps or 0) > kept.total_steps:
            train = config.train.model_copy(update={"warmup_steps": kept.total_steps})
            config = replace(config, train=train)
    model = replace(training.model(), threshold=kept.evaluations[-1].threshold)
    is_best = result["best_f1"] is None
    target = run.folder / ("best" if is_best else name_beside_best(run.folder))
    with replacing_best(run.folder) if is_best else creating(target) as folder:
        folder.write(SEEN_FILE, plan.seen(training.config.start).to_json())
        write_model(
            folder, model, replace(plan, spec=spec), config, documents, retraining_sentences(result)
        )
    return target.location
