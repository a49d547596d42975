"""Find out which questions a saved model was trained and validated on."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from qa_models.data.examples import synthetic
from qa_models.dataset import sources
from qa_models.dataset.config import DataConfig
from qa_models.dataset.partition import partition
from qa_models.dataset.relocation import exists, moved_paths
from qa_models.errors import InputError
from qa_models.scoring.seen import SEEN_FILE, Seen

MAX_BASE_MODEL_DEPTH = 20  # base models without a seen.json that are followed back


@dataclass(frozen=True)
class Provenance:
    """A model folder's record of its data: seen.json or, from earlier releases, only the spec."""

    folder: Path = Path()
    stored: bytes | None = None  # seen.json
    spec: bytes | None = None  # spec.yaml

    @classmethod
    def read(cls, folder: Path) -> "Provenance":
        def content(name: str) -> bytes | None:
            return (folder / name).read_bytes() if (folder / name).is_file() else None

        return cls(folder, content(SEEN_FILE), content("spec.yaml"))

    def seen(self, trusted: Collection[str] = (), depth: int = 0) -> Seen:
        """The questions that the model and its base models have seen.

        Without seen.json they are rebuilt from the spec. A data set on the Hub is then read only if
        it is among the `trusted` sources.
        """
        if self.stored is not None:
            return Seen.from_json(self.stored, self.folder / SEEN_FILE)
        if self.spec is None or depth > MAX_BASE_MODEL_DEPTH:
            return Seen()
        try:
            spec = yaml.safe_load(self.spec)
            base_model = spec["train"].get("init_from") or spec["model"].get("encoder") or ""
            data, base = dict(spec["data"]), self.folder.absolute()
            origin = (
                Provenance.read(base / _current_path(base_model, base))
                if base_model
                else Provenance()
            )
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, OSError):
            return Seen(notes=(_incomplete_note(self.folder, "its spec.yaml cannot be read."),))
        own = seen_from_spec({"version": 1} | data, base, trusted)
        return own | origin.seen(trusted, depth + 1)


def seen_from_spec(data: dict[str, Any], folder: Path, trusted: Collection[str] = ()) -> Seen:
    """Split the data of the spec in `folder` again, as far as its files are still there."""
    try:
        config = DataConfig.model_validate(data)
    except ValueError:
        return Seen(notes=(_incomplete_note(folder, "its spec is damaged."),))
    config = config.with_paths(
        lambda _, source: _current_path(sources.absolute_source(source, folder), folder)
    )
    seen = Seen()
    for role in ("train",) if config.is_split else ("train", "validation"):
        try:
            for source in config.paths()[role]:
                if not (source in trusted or source.startswith(("/", synthetic.PREFIX))):
                    raise InputError(f"{source} is on the Hub, and is not downloaded for this.")
            if config.is_split:
                return partition(config, Seen()).seen
            questions = config.read(role).questions
            seen |= Seen.of(questions, []) if role == "train" else Seen.of([], questions)
        except (InputError, OSError) as error:
            seen |= Seen(notes=(_incomplete_note(folder, str(error)),))
    return seen


def _current_path(source: str, folder: Path) -> str:
    """Where `source` is, if it has moved together with the model's folder."""
    return source if exists(source) else next(iter(moved_paths(source, [folder])), source)


def _incomplete_note(folder: Path, cause: str) -> str:
    return f"{folder}: the questions that trained or chose it are not all known, since {cause}"
