"""Find, download, hash and copy base models.

A base model is what training starts from: a saved qatune model or a pretrained encoder, in a local
folder or on the Hugging Face Hub.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from qa_models.data.files import hub
from qa_models.data.files.local import file_digest
from qa_models.errors import InputError

# The files that are downloaded and hashed: weights, settings and vocabularies. Never pickles or
# code.
_MODEL_PATTERNS = ("*.safetensors", "*.json", "*.txt", "*.model")
_NOT_IN_DIGEST = ("history.json", "result.json", "breakdown.json")
# The subset that qatune and transformers read. Only these are copied, since a model's folder may
# also hold notes, predictions or a key file.
COPIED_PATTERNS = (
    *("*.safetensors", "*.safetensors.index.json", "*.model", "model.json", "words.json"),
    "seen.json",
    *("config.json", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "dict.txt", "entity_vocab.json", "tekken.json"),
    *("normalizer.json", "word_shape.json", "word_pronunciation.json"),
)
_copies: dict[str, Path] = {}


def use_copy(name: str, copy: Path) -> None:
    """Resolve `name` to `copy` from now on. A submitted run's originals are on another machine."""
    _copies[name] = copy


def forget_copies() -> None:
    _copies.clear()


def base_model_folder(name: str) -> Path:
    """The model's local folder. A Hub name is downloaded into the Hugging Face cache."""
    folder = _copies.get(name, Path(name))
    if folder.is_dir():
        return folder
    if folder.is_absolute():
        raise InputError(f"{name}: no such folder.")
    return _download(name)


@cache
def _download(name: str) -> Path:
    return hub.download_model(name, list(_MODEL_PATTERNS))


def base_model_files(name: str) -> list[Path]:
    """The files that a copy of the model needs."""
    return [
        path
        for path in _matching(base_model_folder(name), COPIED_PATTERNS)
        if not path.name.startswith(".")
    ]


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def base_model_digest(name: str) -> str:
    return folder_digest(base_model_folder(name))


def folder_digest(folder: Path) -> str:
    """The SHA-256 of a model folder's weights, settings and vocabulary."""
    return files_digest(
        [path for path in _matching(folder, _MODEL_PATTERNS) if path.name not in _NOT_IN_DIGEST]
    )


def files_digest(paths: list[Path]) -> str:
    listed = "".join(f"{path.name} {file_digest(path)}\n" for path in paths)
    return hashlib.sha256(listed.encode()).hexdigest()


def copy_base_model(name: str, folder: Path) -> None:
    """Copy a model to `folder`. Files of the Hub's cache never change, so they are hard-linked."""
    folder.mkdir(parents=True)
    for path in base_model_files(name):
        if path.is_symlink() and path.stat().st_dev == folder.stat().st_dev:
            try:
                (folder / path.name).hardlink_to(path.resolve())
                continue
            except OSError:
                pass
        shutil.copyfile(path, folder / path.name)


def import_transformers() -> ModuleType:
    """Import the optional transformers package, with its warnings and progress bars off."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # a trial keeps to its own CPUs
    try:
        import transformers
    except ImportError:
        raise InputError(
            "pretrained encoders need the transformers package: pip install 'qatune[pretrained]'"
        ) from None
    return transformers


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide its log and progress bars for the block, and leave the host program's settings alone.

    It would list, for every trial, the weights that a new answer layer is expected to lack.
    """
    controls, logger = import_transformers().logging, logging.getLogger("transformers")
    level, had_bars = logger.level, controls.is_progress_bar_enabled()
    # It switches the Hub's bars along with its own.
    from huggingface_hub import utils

    hub_had_bars = not utils.are_progress_bars_disabled()
    logger.setLevel(logging.ERROR)
    if had_bars:
        controls.disable_progress_bar()
    try:
        yield
    finally:
        logger.setLevel(level)
        if had_bars:
            controls.enable_progress_bar()
            if not hub_had_bars:
                utils.disable_progress_bars()
