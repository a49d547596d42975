"""Compare the spec that an earlier release stored with one that is given today."""

from collections.abc import Collection
from typing import Any

from qa_models.lengths import DEFAULT_MAX_QUESTION

_CHANGED_DEFAULTS = ("sampler", "scheduler", "rung_metric")  # under `search`, between releases


def presumed_given(
    stored: dict[str, Any], now: dict[str, Any], written: Collection[str]
) -> dict[str, Any]:
    """Reconstruct `RunInfo.given` for a run that did not record it.

    `stored` and `now` are the adjustable settings of the run and of the user's spec. `written` are
    the keys that the user's spec has under `search`.
    """
    omitted = [f"search.{key}" for key in _CHANGED_DEFAULTS if key not in written]
    given = stored | {key: now[key] for key in omitted}
    if stored["search.start_from"]:  # the run appended that run's best configs to its own list
        given["search.first"] = given["search.first"][: len(now["search.first"])]
    return given


def drop_default_max_question(
    stored: dict[str, Any], now: dict[str, Any], summary: dict[str, Any]
) -> None:
    """Remove from the flat spec `stored` each `max_question` that the user did not write.

    Before the data decided it, the default or a saved model's value was written into the spec.
    """
    if summary.get("needs", {}).get("max_question"):
        return
    for key in [key for key in stored.keys() - now.keys() if key.endswith(".max_question")]:
        if stored[key] == DEFAULT_MAX_QUESTION or "train.init_from" in stored:
            del stored[key]
