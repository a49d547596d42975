"""Check that a run's files match its spec, so that a run from elsewhere cannot import code.

A reader's name makes qatune import code, and `model.encoder` or `train.init_from` makes it read a
folder or download a model. Only the spec in `run.json`, which a user can review, may name these.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.spec.model_sources import START_KEYS
from qa_models.errors import InputError
from qa_models.readers.registry import READERS
from search_spaces.distributions import KINDS
from trainables.state.config import TrialConfig


class Allowlist:
    """The readers, models and other strings that a spec allows in a trial's config."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._strings: defaultdict[str, set[str]] = defaultdict(set)
        for setting, text in _strings([spec.get(key) for key in ("model", "train", "search")], ""):
            self._strings[setting].add(text)

    def own_readers(self) -> set[str]:
        """The readers in the spec that are not built in."""
        return self._strings["name"] - READERS.keys()

    def fault(self, trial: Trial) -> str | None:
        """Why the trial's config must not be used, or None if it is allowed."""
        name = trial.config.get("model.name")
        if not isinstance(name, str) or name not in {*READERS, *self._strings["name"]}:
            return f"its model.name is {name}, which the spec does not name"
        # A custom reader may treat any string setting as a path or a URL.
        own = [key for key in trial.config if key.startswith("model.") and name not in READERS]
        for key in (*START_KEYS, *own):
            if not self._allows_value(trial.config, key):
                return f"its {key} is {trial.config[key]}, which the spec does not name"
        try:
            TrialConfig.from_flat(trial.config)
        except ValidationError as error:
            first = error.errors()[0]
            return f"its config is not valid ({' '.join([*map(str, first['loc']), first['msg']])})"
        return None

    def _allows_value(self, config: dict[str, Any], key: str) -> bool:
        """Whether the value is the spec's or the default, before or after a validator ran on it."""
        value, texts = config.get(key), self._strings[key.rpartition(".")[2]]
        if not isinstance(value, str) or value in texts:
            return True
        rest = {other: config[other] for other in config if other != key}
        for given in (rest, *(rest | {key: text} for text in texts)):
            with suppress(ValidationError, KeyError):
                if TrialConfig.from_flat(given).flat()[key] == value:
                    return True
        return False


def _strings(tree: Any, setting: str) -> Iterator[tuple[str, str]]:
    """Yield (setting, string) for each string in a spec's branches, choices and listed configs."""
    if isinstance(tree, str):
        yield setting, tree
    elif isinstance(tree, list):
        for child in tree:
            yield from _strings(child, setting)
    elif isinstance(tree, dict):
        for key, child in tree.items():
            yield from _strings(child, setting if key in KINDS else key.rpartition(".")[2])


def verify_spec(record: RunRecord) -> None:
    """Refuse a run whose `run.backup.json` names a reader that `run.json` does not show.

    Call this before loading either spec, since loading imports its readers.
    """
    folder, readers = record.folder, Allowlist(record.backed_up_spec()).own_readers()
    if folder.has("run.json") and not record.from_backup:
        hidden = readers - Allowlist(record.info.spec).own_readers()
    else:
        # The readable part of a damaged run.json must agree with the backup that replaces it.
        left = folder.read("run.json").rstrip(b"\0") if record.from_backup else b""
        if b"spec" in left and not folder.read("run.backup.json").startswith(left):
            raise _untrusted_backup(
                record, "differs from what is left of run.json, which is damaged"
            )
        hidden = {name for name in readers if json.dumps(name).encode() not in left}
    if hidden:
        raise _untrusted_backup(record, f"names the reader {min(hidden)}, and run.json does not")


def _untrusted_backup(record: RunRecord, fault: str) -> InputError:
    return InputError(
        f"{record.folder / 'run.backup.json'}: {fault}. If you trust the backup's spec, copy it "
        "over run.json."
    )


def verify_trials(record: RunRecord) -> None:
    """Refuse a run with a trial whose config the spec does not allow."""
    allowed = Allowlist(record.info.spec)
    for trial in record.trials:
        if fault := allowed.fault(trial):
            raise InputError(
                f"{record.trial_folder(trial) / 'trial.json'}: {fault}. Remove the trial's folder "
                "to go on without it."
            )
