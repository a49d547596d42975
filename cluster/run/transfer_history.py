"""What a search learns from earlier runs. It keeps a copy, so they may be deleted later."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from cluster.run.record import RunRecord
from cluster.spec.spec import Spec
from qa_models.errors import InputError
from trainables.storage import Folder

_FILE = "lessons.json"
_BEST_KEPT, _OTHERS_KEPT = 50, 100  # of each run, which bounds what a proposal costs


class PastTrial(BaseModel):
    config: dict[str, Any]
    scores: list[float]  # by rung, signed so that more is better; none if the config broke


class TransferHistory(BaseModel):
    run: str
    trials: list[PastTrial]  # best first


_HISTORIES = TypeAdapter(list[TransferHistory])


def history_of(earlier: RunRecord, keys: Sequence[str]) -> TransferHistory:
    """Only the record's JSON is read, so none of that run's code is imported."""
    objective = earlier.info.objective
    # A failure may have been the machine's, and says nothing about another run's configs.
    judged = [t for t in earlier.trials if t.state != "failed" and (t.evaluations or t.broken)]
    ranked = earlier.info.ranked(judged)
    others = ranked[_BEST_KEPT:]
    kept = ranked[:_BEST_KEPT] + others[:: len(others) // _OTHERS_KEPT + 1]
    trials = [
        PastTrial(config={k: t.config[k] for k in keys if k in t.config}, scores=objective.curve(t))
        for t in kept
    ]
    return TransferHistory(run=str(earlier.folder), trials=trials)


def collect_history(spec: Spec) -> list[TransferHistory]:
    """Read the runs of `search.learn_from`, and refuse any that has nothing to teach."""
    keys = list({key: None for variant in spec.space.variants for key in variant.leaves})
    searched, place, histories = spec.space.searched_keys(), spec.place("search.learn_from"), []
    for location in spec.search.learn_from:
        try:
            history = history_of(RunRecord.open(location), keys)
        except InputError as error:
            raise place.error(f"search.learn_from: {error}") from None
        if not any(trial.scores for trial in history.trials):
            raise place.error(f"search.learn_from: no trial of {location} has a score yet.")
        if not any(key in trial.config for trial in history.trials for key in searched):
            raise place.error(
                f"search.learn_from: the trials of {location} have none of the settings that this "
                f"spec searches ({', '.join(searched) or 'it searches none'})."
            )
        histories.append(history)
    return histories


def save_history(run: Folder, histories: list[TransferHistory]) -> None:
    if histories:
        run.write(_FILE, _HISTORIES.dump_json(histories))


def read_history(run: Folder) -> list[TransferHistory]:
    try:
        return _HISTORIES.validate_json(run.read(_FILE)) if run.has(_FILE) else []
    except ValidationError:
        raise InputError(
            f"{run / _FILE}: is damaged. Remove it to go on without what the earlier runs taught."
        ) from None
