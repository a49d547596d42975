"""Holding a run's other files to its spec, which is all that a user is asked to read.

A reader's name makes qatune import code, and a start makes it read a folder or download a model. So
only the spec in `run.json` may bring in either.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from qa_models.errors import InputError
from qa_models.readers.registry import READERS
from search_spaces.distributions import KINDS
from trainables.state.config import TrialConfig

_STARTS = ("model.encoder", "train.init_from")


class Allowlist:
    """What a plain spec lets a config name."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self._texts: defaultdict[str, set[str]] = defaultdict(set)
        for setting, text in _texts([spec.get(key) for key in ("model", "train", "search")], ""):
            self._texts[setting].add(text)

    def own_readers(self) -> set[str]:
        return self._texts["name"] - READERS.keys()

    def fault(self, trial: Trial) -> str | None:
        """Why the trial's config must not be used, if there is a reason."""
        name = trial.config.get("model.name")
        if not isinstance(name, str) or name not in {*READERS, *self._texts["name"]}:
            return f"its model.name is {name}, which the spec does not name"
        # A reader of the user's own may take any text for a path or an address.
        own = [key for key in trial.config if key.startswith("model.") and name not in READERS]
        for key in (*_STARTS, *own):
            if not self._gives(trial.config, key):
                return f"its {key} is {trial.config[key]}, which the spec does not name"
        try:
            TrialConfig.from_flat(trial.config)
        except ValidationError as error:
            first = error.errors()[0]
            return f"its config is not valid ({' '.join([*map(str, first['loc']), first['msg']])})"
        return None

    def _gives(self, config: dict[str, Any], key: str) -> bool:
        """A text must be the spec's or the default, as such or as a validator has rewritten it."""
        value, texts = config.get(key), self._texts[key.rpartition(".")[2]]
        if not isinstance(value, str) or value in texts:
            return True
        rest = {other: config[other] for other in config if other != key}
        for given in (rest, *(rest | {key: text} for text in texts)):
            with suppress(ValidationError, KeyError):
                if TrialConfig.from_flat(given).flat()[key] == value:
                    return True
        return False


def _texts(tree: Any, setting: str) -> Iterator[tuple[str, str]]:
    """Each text in a spec's branches, choices and listed configs, with its key's last part."""
    if isinstance(tree, str):
        yield setting, tree
    elif isinstance(tree, list):
        for child in tree:
            yield from _texts(child, setting)
    elif isinstance(tree, dict):
        for key, child in tree.items():
            yield from _texts(child, setting if key in KINDS else key.rpartition(".")[2])


def vet_spec(record: RunRecord) -> None:
    """Call this before loading the record's spec or its backup's, which imports their readers."""
    folder, readers = record.folder, Allowlist(record.backed_up_spec()).own_readers()
    if folder.has("run.json") and not record.from_backup:
        hidden = readers - Allowlist(record.info.spec).own_readers()
    else:
        # What is left of a damaged run.json must not show a spec other than the one that is used.
        left = folder.read("run.json").rstrip(b"\0") if record.from_backup else b""
        if b"spec" in left and not folder.read("run.backup.json").startswith(left):
            raise _unvouched(record, "differs from what is left of run.json, which is damaged")
        hidden = {name for name in readers if json.dumps(name).encode() not in left}
    if hidden:
        raise _unvouched(record, f"names the reader {min(hidden)}, and run.json does not")


def _unvouched(record: RunRecord, fault: str) -> InputError:
    return InputError(
        f"{record.folder / 'run.backup.json'}: {fault}. If you trust the backup's spec, copy it "
        "over run.json."
    )


def vet_trials(record: RunRecord) -> None:
    allowed = Allowlist(record.info.spec)
    for trial in record.trials:
        if fault := allowed.fault(trial):
            raise InputError(
                f"{record.trial_folder(trial) / 'trial.json'}: {fault}. Remove the trial's folder "
                "to go on without it."
            )
