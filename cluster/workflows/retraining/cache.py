"""Reuse the trainings of the search and of earlier retrainings, so that none is done twice."""

from functools import partial
from typing import Any

from pydantic import BaseModel

from cluster.run.record import RunInfo, RunRecord, TrialReader, read_info
from cluster.run.trial import Trial
from cluster.run.upgrade.retraining import add_cache_key, is_same_config, upgrade_cache_key
from qa_models.dataset.config import DataConfig
from trainables.state.config import TrialConfig
from trainables.state.progress import Progress
from trainables.training import checkpoints

_KEY_FILE = "terms.json"


class _CacheKey(BaseModel):
    """The data and rungs of a training. Together with its config, they identify it."""

    data: dict[str, Any]
    rungs: list[int]
    budget: str = ""  # the id of the time budget that may have shortened it, and alone may reuse it

    @classmethod
    def of(cls, info: RunInfo, training: Trial) -> "_CacheKey":
        start = training.config.get("train.init_from") or training.config.get("model.encoder")
        roles = ("train", "validation", "vectors", f"model {start}")
        sizes = ("train_questions", "validation_questions", "chance_loss")
        # Files are identified by fingerprint, not by path.
        files = {"train", "test", "vectors"} | (info.fingerprints.keys() & {"validation"})
        settings = DataConfig.model_validate(info.spec["data"])
        data = {
            "fingerprints": [info.fingerprints.get(role) for role in roles],
            "sizes": [info.data.get(key) for key in sizes],
            "validation_digest": info.data.get("validation_digest"),
            "settings": settings.model_dump(
                mode="json", exclude={"version", *files}, exclude_defaults=True
            ),
        }
        return cls(data=data, rungs=info.rungs)


def restore_cached(
    record: RunRecord, wanted: list[Trial], search: RunRecord, budget: str = ""
) -> list[Trial]:
    """Give each training a folder and any cached progress. Returns those with work left.

    `record` is new, and not yet saved. Cached trainings that are not wanted stay as they are.
    """
    cached = _stored_trainings(record, search.info)
    names = (record.folder / "trials").names()
    used = [int(name) for name in names if name.isdecimal()] + [t.number for t, _ in cached]
    number = max(used, default=-1) + 1
    for training in wanted:
        config, data = (
            TrialConfig.from_flat(training.config),
            _CacheKey.of(record.info, training).data,
        )
        same = (
            each
            for each in cached
            if each[1].data == data
            and each[1].budget in ("", budget)
            and is_same_config(config, each[0].config)
        )
        if found := next(same, None):
            cached.remove(found)  # two leaders can come to the same config, and need a folder each
            _restore(record, training, *found)
        else:
            training.number, number = number, number + 1
            trial = finished_in_search(search, training)
            if trial and _CacheKey.of(search.info, trial).data == data:
                _copy_from_search(record, training, search, trial)
    unfinished = [training for training in wanted if training.state == "interrupted"]
    for training in unfinished:
        key = _CacheKey.of(record.info, training).model_copy(update={"budget": budget})
        record.trial_folder(training).write_json(_KEY_FILE, key.model_dump())
        record.save_trial(training)
    return unfinished


def finished_in_search(search: RunRecord, training: Trial) -> Trial | None:
    """The search's complete trial with the training's config, if its checkpoint was kept."""
    if search.info.spec["search"]["seeds"] > 1:
        return None
    config = TrialConfig.from_flat(training.config)
    same = (t for t in search.trials if t.state == "completed" and is_same_config(config, t.config))
    return next((trial for trial in same if search.checkpoints(trial).names()), None)


def _copy_from_search(record: RunRecord, training: Trial, search: RunRecord, trial: Trial) -> None:
    """It is copied since an extended search may delete the checkpoint. A damaged one is ignored."""
    folder, copy = record.trial_folder(training), record.checkpoints(training)
    search.checkpoints(trial).copy_to(copy)
    checkpoints.keep_newest(copy, 1)
    if not checkpoints.has_whole(copy):
        return copy.delete()
    training.update(Progress(**{name: getattr(trial, name) for name in Progress.model_fields}))
    training.origin = f"..#{trial.number}"
    folder.write_json("history.json", [p.model_dump() for p in search.history(trial)], indent=None)
    folder.write_json(_KEY_FILE, _CacheKey.of(search.info, trial).model_dump())
    return record.save_trial(training)


def _stored_trainings(record: RunRecord, search: RunInfo) -> list[tuple[Trial, _CacheKey]]:
    """The stored trainings, each with its cache key in today's format."""
    before = read_info(record.folder) if record.folder.has("run.json") else None

    def derive(training: Trial) -> dict[str, Any]:
        return _CacheKey.of(before, training).model_dump() if before else {}

    found = []
    for training in TrialReader(record.folder).read([]):
        folder = record.trial_folder(training)
        add_cache_key(folder, _KEY_FILE, partial(derive, training))
        try:
            key = _CacheKey.model_validate_json(folder.read(_KEY_FILE))
        except ValueError:
            key = _CacheKey(data={}, rungs=[])  # matches no training
        key.data = upgrade_cache_key(key.data, search)
        found.append((training, key))
    return found


def _restore(record: RunRecord, training: Trial, stored: Trial, key: _CacheKey) -> None:
    training.number, saved = stored.number, record.checkpoints(stored)
    if stored.state in ("diverged", "collapsed"):  # with the same seed, it would do so again
        return training.update(stored)
    if stored.state == "completed":
        checkpoints.keep_newest(saved, 1)  # an older one is not the finished model
    if not checkpoints.has_whole(saved):
        training.spells = stored.spells  # it begins again, and its logs stay
        return saved.delete()
    training.update(stored)
    if training.state != "completed":
        training.interrupt()
        # A driver needs a rung for every score that a training has.
        rungs = record.info.rungs
        record.info.rungs = sorted({*rungs, *(rung for rung in key.rungs if rung < rungs[-1])})
    return None
