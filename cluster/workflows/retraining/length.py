"""Let validation choose between the length of the retraining and that of the search."""

from statistics import fmean

from cluster.run.record import RunRecord
from cluster.spec.plan import Plan
from cluster.workflows.retraining.selection import Selection
from search_spaces.overrides import Overrides, read_overrides
from trainables.state.config import LENGTHS


def may_be_too_long(run: RunRecord, plan: Plan, selection: Selection) -> bool:
    """Whether the winner trained for longer than in the search, and scored below its best."""
    trial = next(each for each in run.trials if each.number == selection.winner.trial)
    is_longer = selection.kept.evaluations[-1].examples > (trial.length or run.info.rungs[-1])
    is_comparable = run.info.data.get("validation_digest") == plan.data.summary["validation_digest"]
    if not (is_longer and is_comparable and (best := run.winner())):
        return False
    return quality(run, selection) < run.info.objective.quality(best.evaluations[-1])


def quality(run: RunRecord, selection: Selection) -> float:
    return run.info.objective.mean_quality(selection.as_saved().winner.completed)


def without_length(changes: Overrides) -> Overrides:
    lengths = {f"train.{key}" for key in LENGTHS}
    return [(key, node) for key, node in read_overrides(changes) if key not in lengths]


def length_summary(selection: Selection) -> dict[str, float]:
    """An entry of the result's `lengths`."""
    f1 = fmean(each.evaluations[-1].f1 for each in selection.as_saved().winner.completed)
    return {"examples": selection.kept.evaluations[-1].examples, "f1": f1}
