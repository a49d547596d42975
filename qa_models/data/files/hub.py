"""Load data sets and files from Hugging Face. Its libraries are imported lazily."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from qa_models.data.files.shards import choose_split
from qa_models.errors import InputError

HUB_PREFIX = "hf://"


def dataset_rows(name: str, split: str, role: str) -> Iterator[tuple[str, Any]]:
    """Yield `(place, row)` from a data set on the Hub or in a folder."""
    folder = Path(name)
    try:
        import datasets

        if (folder / "dataset_dict.json").exists() or (folder / "state.json").exists():
            loaded = datasets.load_from_disk(name)
        elif folder.is_dir():
            with _silenced(datasets):
                loaded = datasets.load_dataset(name)
        else:
            loaded = datasets.load_dataset(name)
    except Exception as error:  # the library raises a dozen kinds, with no common base
        if folder.is_dir():
            raise InputError(f"{name}: is not a data set ({_cause(error)}).") from error
        raise InputError(
            f"{name}: is no file here, and could not be fetched as a Hugging Face data set "
            f"({_cause(error)}). To use a file, pass its path: --set data.{role}=FILE.json"
        ) from error
    if isinstance(loaded, dict):
        loaded = loaded[choose_split(name, list(loaded), split, role)]
    for number, row in enumerate(loaded, 1):
        yield f"row {number}", row


@contextmanager
def _silenced(datasets: Any) -> Iterator[None]:
    """Turn off progress bars and logs. A local load is quick, and logged errors are raised too."""
    with ExitStack() as stack:
        logger = logging.getLogger("datasets")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        if datasets.is_progress_bar_enabled():
            stack.callback(datasets.enable_progress_bars)
            datasets.disable_progress_bars()
        yield


def download_vectors(address: str) -> Path:
    """Fetch `hf://OWNER/REPOSITORY/FILE` into the Hugging Face cache, unless it is there."""
    parts = address.removeprefix(HUB_PREFIX).split("/", 2)
    if len(parts) != 3:
        raise InputError(f"{address}: expected hf://OWNER/REPOSITORY/FILE.")
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(f"{parts[0]}/{parts[1]}", parts[2]))
    except Exception as error:  # as above
        raise InputError(
            f"{address}: could not be downloaded ({_cause(error)}). Pass a file with "
            "--set data.vectors=FILE.txt, or do without: --set data.vectors=null"
        ) from error


def download_model(name: str, patterns: list[str]) -> Path:
    """Fetch the top-level files of a model that match a pattern, unless they are in the cache."""
    try:
        from huggingface_hub import snapshot_download, utils

        with utils.disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*"))
    except Exception as error:  # as above
        raise InputError(
            f"{name}: is no folder here, and could not be downloaded from Hugging Face "
            f"({_cause(error)}). To use a local copy, give its folder."
        ) from error


def _cause(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line:.200}"
