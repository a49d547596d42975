"""The kinds of output, and how an earlier one of each kind is recognised by its content."""

import codecs
import csv
import re
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from qa_models.data.formats import writers
from qa_models.data.formats.checksum import has_checksum
from qa_models.data.formats.csv_files import QUESTIONS_HEADER
from qa_models.data.formats.own_files import first_bytes, is_answers, own_csv_rows

EVENTS_FILE = "events.out.tfevents.qatune"
_NEXT_SPEC_HEADER = (
    "# Suggested by `qatune audit`. It builds on the trials of search.start_from.\n"
    "# Once you edit this file it is never overwritten. Checksum: {:08x}\n"
)
_REPORT_HEAD = re.compile(rb'\s*<!DOCTYPE html>\n<html lang="en">\n.*: qatune report</title>', re.S)
# Besides its weights and settings, a model has the files of its tokenizer.
_MODEL_FILES = (
    *("model.json", "export.json", "config.json", "model.onnx", "words.json", "seen.json"),
    *("model.safetensors", "weights.safetensors", "vectors.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "spm.model", "tokenizer.model"),
    "sentencepiece.bpe.model",
)


@dataclass(frozen=True)
class Kind:
    """A kind of output, with a test that recognises an earlier output of that kind."""

    name: str  # as in "is not ..."
    test: Callable[[Path], bool]
    entries: tuple[str, ...] = ()  # of a folder: patterns for the names that belong to it
    endings: tuple[str, ...] = ()  # of a table: those that choose its format

    def recognises(self, path: Path) -> bool:
        try:
            return self.test(path)
        except (OSError, ValueError, TypeError, csv.Error, sqlite3.Error):
            return False

    def has_entry(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.entries)


def next_spec_file(text: str) -> bytes:
    """The YAML `text`, under a comment with its checksum."""
    return (_NEXT_SPEC_HEADER.format(zlib.crc32(text.encode())) + text).encode()


def is_model(folder: Path) -> bool:
    """Whether the folder holds a model: qatune's, one of transformers', or an ONNX export."""
    described = any((folder / name).is_file() for name in ("model.json", "config.json"))
    return (described and any(folder.glob("*.safetensors"))) or _is_export(folder)


def _is_export(folder: Path) -> bool:
    return (folder / "export.json").is_file() and (folder / "model.onnx").is_file()


def _is_clean_copy(path: Path) -> bool:
    head = first_bytes(path)
    if head.startswith(codecs.BOM_UTF8):
        return all(map(_is_repaired, own_csv_rows(path, QUESTIONS_HEADER)))
    if head.startswith(b"PAR1"):
        from pyarrow import parquet

        with path.open("rb") as stream:
            return parquet.read_schema(stream).metadata == writers.PARQUET_METADATA
    return has_checksum(path, "data")


def _is_repaired(row: dict[str, Any]) -> bool:
    """Whether a row of a clean copy is unedited.

    A spreadsheet saves `False` as `FALSE`, and a typed answer is not at the row's offset.
    """
    start, answer = row["answer_start"], row["answer"]
    if None in row or row["is_impossible"] not in ("True", "False"):
        return False
    if not start or start.startswith("["):  # no answer, or several
        return bool(start) == bool(answer)
    texts = [text.removeprefix("'") for text in (row["context"], answer)]
    return any(
        context.startswith(text, int(start))
        for context in (row["context"], texts[0])
        for text in (answer, texts[1])
    )


def _is_journal(path: Path) -> bool:
    with path.open("rb") as stream:
        line = stream.readline()
    is_cut_short = line.startswith(b'{"digest": "') and not line.endswith(b"\n")
    return is_cut_short or b'"found": [{"answer": ' in line


def _is_next_spec(path: Path) -> bool:
    if not first_bytes(path).startswith(b"# Suggested by"):
        return False
    content = path.read_bytes()
    return content == next_spec_file(content.decode().split("\n", 2)[-1])


def _is_optuna_storage(path: Path) -> bool:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    return tables >= {"studies", "trials", "version_info"}


def _is_curves(folder: Path) -> bool:
    trials = folder.glob("trial-*")
    return all([file.name for file in trial.iterdir()] == [EVENTS_FILE] for trial in trials)


def _is_failed_training(folder: Path) -> bool:
    names = {path.name for path in folder.glob("[!.]*")}
    return names == {"history.json", "result.json"} and all(
        key in first_bytes(folder / "result.json") for key in (b'"state"', b'"examples_per_second"')
    )


ANSWERS = Kind(
    "an unedited output of `predict`", is_answers, endings=(".json", ".jsonl", ".csv", ".parquet")
)
JOURNAL = Kind("a journal of `predict`", _is_journal)
CLEAN_COPY = Kind(
    "an unedited output of `data`", _is_clean_copy, endings=(".jsonl", ".csv", ".parquet")
)
NEXT_SPEC = Kind("an unedited output of `audit`", _is_next_spec)
REPORT = Kind("a report of qatune's", lambda path: bool(_REPORT_HEAD.match(first_bytes(path))))
OPTUNA_STORAGE = Kind("an Optuna database", _is_optuna_storage)
ONNX_EXPORT = Kind("an ONNX export and nothing else", _is_export, _MODEL_FILES)
CURVES = Kind("an export for TensorBoard", _is_curves, ("trial-[0-9][0-9][0-9][0-9]*",))
# A model takes long to train again, and launch files are there to be edited. Neither is replaced.
MODEL = Kind(
    "an empty folder",
    _is_failed_training,
    (*_MODEL_FILES, "history.json", "result.json", "breakdown.json"),
)
LAUNCH_FILES = Kind("an empty folder", lambda _: False)
