"""What may not change while a run goes on, and saying how it has."""

from typing import Any

from cluster.run.record import RunRecord
from cluster.run.vetting import vet_spec
from cluster.spec.plan import Plan
from cluster.spec.spec import with_defaults
from qa_models.errors import InputError
from search_spaces.distributions import KINDS
from search_spaces.loading import as_number

# Besides the space, these cannot change: the rungs and the decisions already made depend on them.
_FIXED = {
    "search": ("metric", "rung_metric", "grace", "reduction", "first", "reference", "learn_from"),
    "data": ("validation_limit", "columns", "language"),
}


def refuse_changed_spec(record: RunRecord, now: dict[str, Any]) -> None:
    vet_spec(record)
    # A run from an earlier release lacks the newer settings. At their defaults they are no change.
    old, new = _fixed_part(with_defaults(record.backed_up_spec())), _fixed_part(now)
    if "needs" not in record.info.data:
        # An earlier release wrote a max_answer into a spec that had none, and the run keeps it.
        old = {key: value for key, value in old.items() if key in new or "max_answer" not in key}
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
    info = record.info
    _refuse_changed_starts(record, plan)
    for role in ("train", "validation", "test", "vectors") if info.fingerprints else ():
        before, now = info.fingerprints.get(role), plan.fingerprints.get(role)
        if role not in apart_from and before != now:
            count = "vectors" if role == "vectors" else f"{role}_questions"
            sizes = [
                f"{summary[count]:,} {count.split('_')[-1]}, " if count in summary else ""
                for summary in (info.data, plan.data.summary)
            ]
            raise InputError(
                f"{record.folder}: data.{role} ({getattr(plan.spec.data, role)}) has changed since "
                f"the search began: it was {sizes[0]}SHA-256 {before!s:.12}, and is now "
                f"{sizes[1]}SHA-256 {now!s:.12}. Put the original back, or start a new search."
            )


def _refuse_changed_starts(record: RunRecord, plan: Plan) -> None:
    for key, now in plan.fingerprints.items():
        if key.startswith("model ") and record.info.fingerprints.get(key, now) != now:
            raise InputError(
                f"{record.folder}: the {key}, which its trials start from, has changed since the "
                "search began. Put the original back, or start a new search."
            )


def _fixed_part(spec: dict[str, Any]) -> dict[str, Any]:
    flat = _leaves({"model": spec["model"], "train": spec["train"]}, "")
    flat |= {
        f"{part}.{key}": _unquoted(spec[part].get(key)) for part in _FIXED for key in _FIXED[part]
    }
    if isinstance(spec["data"].get("validation"), float):
        flat["data.validation"] = spec["data"]["validation"]
    flat["search.seeds"] = spec["search"].get("seeds", 1)
    flat |= _leaves(spec["search"].get("limits", {}), ".search.limits")
    return {key: value for key, value in flat.items() if value not in (None, [])}


def _leaves(tree: Any, path: str) -> dict[str, Any]:
    children = dict(enumerate(tree)) if isinstance(tree, list) else tree
    if not isinstance(children, dict) or children.keys() & set(KINDS):
        return {path[1:]: _unquoted(tree)}
    return {k: v for key in children for k, v in _leaves(children[key], f"{path}.{key}").items()}


def _unquoted(tree: Any) -> Any:
    """An earlier release stored a number that was given in quotes as text."""
    if isinstance(tree, dict):
        return {key: _unquoted(child) for key, child in tree.items()}
    return [_unquoted(child) for child in tree] if isinstance(tree, list) else as_number(tree)
