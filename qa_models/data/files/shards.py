"""Select the data files of one split from a folder, by their names."""

import re
from collections.abc import Callable
from pathlib import Path

from qa_models.errors import InputError

# The splits that can serve each role, best first.
_SPLITS_FOR_ROLE = {
    "train": ("train",),
    "validation": ("validation", "dev"),
    "test": ("test", "validation", "dev"),
}
# The words that put a file into a split, as Hugging Face's `datasets` has them.
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "dev", "val"},
    "test": {"test", "testing", "eval", "evaluation"},
}
# The extensions of data files. If a file exists in several formats, the earliest here is read.
EXTENSIONS = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".zip")
_NOT_DATA = {"config.json", "dataset_info.json", "dataset_infos.json", "dummy_data.zip"}
_NUMBERED = re.compile(r"data/(\w+)-\d{5}-of-\d{5}.*")


def choose_split(source: str, present: list[str], split: str, role: str) -> str:
    """The split that the user named, or else the one for `role`, or else the only one."""
    wanted = [split] if split else list(_SPLITS_FOR_ROLE[role])
    if not split and len(present) == 1:
        wanted += present
    for each in wanted:
        if each in present:
            return each
    raise InputError(
        f"{source}: has no split {wanted[0]!r}, only {', '.join(present)}. "
        f"Name one, as {source}:SPLIT."
    )


def needs_datasets(folder: Path) -> bool:
    """Whether `datasets` saved the folder, or a data set's card says which files to read."""
    card = folder / "README.md"
    if card.is_file() and re.search(rb"(?m)^configs:", card.read_bytes()):
        return True
    patterns = ("dataset_dict.json", "state.json", "*.arrow", "*/*.arrow")
    return any(any(folder.glob(pattern)) for pattern in patterns)


def shard_files(
    folder: Path, split: str, role: str, is_answers: Callable[[Path], bool]
) -> tuple[list[Path], list[str]]:
    """The files of one split in the order of their names, and notes on those not read."""
    files, answers = _data_files(folder, is_answers)
    notes = [
        f"{path.relative_to(folder)} holds answers of `predict`, and is not read. To use them as "
        "labels, name the file itself."
        for path in answers
    ]
    if notes and not files:
        raise InputError(f"{folder}: {notes[0]}")
    splits: dict[str, list[Path]] = {}
    for path in files:
        splits.setdefault(_split_of(path.relative_to(folder).as_posix()), []).append(path)
    if not splits:
        raise InputError(f"{folder}: holds no files that end in {', '.join(EXTENSIONS)}.")
    unassigned = splits.pop("", [])
    splits = splits or {"train": unassigned}
    if split not in splits:
        split = _split_of(split) or split
    chosen = splits[choose_split(str(folder), list(splits), split, role)]
    if not unassigned or unassigned is chosen:
        return chosen, notes
    note = (
        f"{len(unassigned):,} files are named after no split and are not read: {unassigned[0].name}"
    )
    return chosen, [*notes, note + (", ..." if unassigned[1:] else "")]


def is_shard(folder: Path, path: Path, is_answers: Callable[[Path], bool]) -> bool:
    """Whether a file at `path`, which need not exist, is read as part of the data in `folder`."""
    folder, path = folder.resolve(), path.resolve()
    if folder not in path.parents or needs_datasets(folder):
        return False
    name = path.relative_to(folder)
    if not _is_data_name(name) or is_answers(path):
        return False
    others = (each.relative_to(folder).as_posix() for each in _data_files(folder, is_answers)[0])
    return bool(_split_of(name.as_posix())) or not any(map(_split_of, others))


def _is_data_name(name: Path) -> bool:
    """Whether a file with this path inside a folder counts as data."""
    is_hidden = any(part.startswith((".", "__", "~$")) for part in name.parts)
    extension = Path(name.name.removesuffix(".gz")).suffix.lower()
    return extension in EXTENSIONS and not is_hidden and name.name not in _NOT_DATA


def _data_files(folder: Path, is_answers: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
    """The folder's data files, and its files of a model's answers."""
    answers = []
    found: dict[Path, tuple[int, Path]] = {}
    for path in sorted(folder.rglob("*"), key=str):
        if _is_data_name(path.relative_to(folder)) and path.is_file():
            if is_answers(path):
                answers.append(path)
                continue
            unpacked = path.with_name(path.name.removesuffix(".gz"))
            extension = unpacked.suffix.lower()
            ranked, stem = (EXTENSIONS.index(extension), path), unpacked.with_suffix("")
            found[stem] = min(found.get(stem, ranked), ranked)
    return [path for _, path in found.values()], answers


def _split_of(name: str) -> str:
    if numbered := _NUMBERED.fullmatch(name):
        return numbered[1]
    for part in name.lower().split("/"):
        for split, words in _SPLIT_WORDS.items():
            if words & set(re.split(r"[-._ 0-9]", part)):
                return split
    return ""
