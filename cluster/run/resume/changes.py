"""Refuse to resume a run whose search space, fixed settings or data have changed."""

from typing import Any

from cluster.run.integrity import verify_spec
from cluster.run.record import RunRecord
from cluster.run.upgrade.specs import drop_default_max_question
from cluster.spec.data_defaults import FROM_THE_DATA
from cluster.spec.plan import Plan
from cluster.spec.spec import load_spec
from qa_models.errors import InputError
from search_spaces.distributions import KINDS

# Besides the space, these cannot change: the rungs and the decisions already made depend on them.
_FIXED = {
    "search": ("metric", "rung_metric", "grace", "reduction", "first", "reference", "learn_from"),
    "data": ("validation_limit", "folds", "train_on_validation", "columns", "language", "version"),
}


def refuse_changed_spec(record: RunRecord, now: dict[str, Any]) -> None:
    """Raise if the plain spec `now` differs from the run's in a setting that cannot change."""
    verify_spec(record)
    stored = load_spec(record.backed_up_spec(), label=str(record.folder / "run.backup.json"))
    old, new = _fixed_part(stored.plain()), _fixed_part(now)
    if record.info.rungs:  # the warm start has already happened
        old["search.start_from"] = stored.search.start_from or "not set"
        new["search.start_from"] = now["search"]["start_from"] or "not set"
    for key in set(FROM_THE_DATA) & (new.keys() - old.keys()):
        if all(trial.config.get(key) == new[key] for trial in record.trials):
            del new[key]  # equal to the default derived from the data
    drop_default_max_question(old, new, record.info.data)
    changed = [
        f"{key} was {old.get(key, 'not set')}, and is now {new.get(key, 'not set')}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    if changed:
        raise InputError(
            f"{record.folder}: cannot go on with a changed spec: {'; '.join(changed[:8])}. "
            f"To build on it, start a new search with --set search.start_from={record.folder}"
        )


def refuse_changed_data(record: RunRecord, plan: Plan, apart_from: set[str]) -> None:
    """Raise if a base model has changed, or the data of a role that is not in `apart_from`."""
    info = record.info
    _refuse_changed_base_models(record, plan)
    if not info.fingerprints:
        return
    for role in ("train", "validation", "test", "vectors"):
        before, now = info.fingerprints.get(role), plan.fingerprints.get(role)
        if role not in apart_from and before != now:
            count = "vectors" if role == "vectors" else f"{role}_questions"
            sizes = [
                f"{summary[count]:,} {count.split('_')[-1]}, " if count in summary else ""
                for summary in (info.data, plan.data.summary)
            ]
            raise InputError(
                f"{record.folder}: data.{role} ({plan.spec.data.name(role)}) has changed since "
                f"the search began: it was {sizes[0]}SHA-256 {before!s:.12}, and is now "
                f"{sizes[1]}SHA-256 {now!s:.12}. Put the original back, or start a new search."
            )


def _refuse_changed_base_models(record: RunRecord, plan: Plan) -> None:
    for key, now in plan.fingerprints.items():
        if key.startswith("model ") and record.info.fingerprints.get(key, now) != now:
            raise InputError(
                f"{record.folder}: the {key}, which its trials start from, has changed since the "
                "search began. Put the original back, or start a new search."
            )


def _fixed_part(spec: dict[str, Any]) -> dict[str, Any]:
    """The settings that a resume cannot change, by dotted key."""
    flat = _leaves({"model": spec["model"], "train": spec["train"]}, "")
    flat |= {f"{part}.{key}": spec[part][key] for part in _FIXED for key in _FIXED[part]}
    if isinstance(spec["data"].get("validation"), float):
        flat["data.validation"] = spec["data"]["validation"]
    flat["search.seeds"] = spec["search"]["seeds"]
    flat |= _leaves(spec["search"]["limits"], ".search.limits")
    return {key: value for key, value in flat.items() if value not in (None, [])}


def _leaves(tree: Any, path: str) -> dict[str, Any]:
    children = dict(enumerate(tree)) if isinstance(tree, list) else tree
    if not isinstance(children, dict) or children.keys() & set(KINDS):
        return {path[1:]: tree}
    return {k: v for key in children for k, v in _leaves(children[key], f"{path}.{key}").items()}
