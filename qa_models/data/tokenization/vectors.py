"""Pretrained word vectors in text form: a word and its numbers on each line."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qa_models.data.files import hub
from qa_models.data.files.local import file_digest, open_text, read_lines, split_member
from qa_models.errors import InputError

# The width of the fallback vectors that words get when there is no vectors file.
_DEFAULT_WIDTH = 48


@dataclass(frozen=True)
class Vectors:
    words: list[str]
    values: np.ndarray  # [words, width], float32

    @classmethod
    def none(cls) -> "Vectors":
        return cls([], np.zeros((0, _DEFAULT_WIDTH), np.float32))


def find_vectors(source: str) -> tuple[Path, str]:
    """The local file and zip member that `FILE[#MEMBER]` names, downloading `hf://` addresses."""
    name, member = split_member(source)
    return hub.download_vectors(name) if name.startswith("hf://") else Path(name), member


def vectors_fingerprint(source: str) -> str:
    path, member = find_vectors(source)
    return file_digest(path) + (f"#{member}" if member else "")


def read_vectors(path: Path, member: str = "") -> Vectors:
    if ".bin" in Path(member or path).suffixes:
        raise InputError(f"{path}: is binary. Use the text form, which ends in .vec or .txt.")
    words: list[str] = []
    values = bytearray()
    width = 0
    with open_text(path, member) as text:
        for number, line in enumerate(read_lines(text, path, member), 1):
            fields = line.rstrip().replace("\t", " ").split(" ")
            if fields == [""]:
                continue
            if not width:
                if len(fields) == 2 and all(field.isdecimal() for field in fields):
                    width = int(fields[1])  # word2vec's header: the count and the width
                    continue
                width = len(fields) - 1
            word, row = _parse_line(fields, width, f"{path}:{number}")
            words.append(word)
            values += row.tobytes()
    if not words:
        raise InputError(f"{path}: holds no vectors.")
    return Vectors(words, np.frombuffer(values, np.float32).reshape(len(words), width))


def _parse_line(fields: list[str], width: int, place: str) -> tuple[str, np.ndarray]:
    # A word may hold spaces, as GloVe's ". . ." does, but a further number is a wrong width.
    surplus = (
        len(fields) > width + 1 and "." in fields[-width - 1] and _is_number(fields[-width - 1])
    )
    if not width or len(fields) <= width or surplus:
        raise InputError(
            f"{place}: expected a word and {width or 'its'} numbers, found {len(fields)} fields."
        )
    try:
        row = np.array(fields[-width:], np.float32)
    except ValueError as error:
        raise InputError(f"{place}: expected a word and {width} numbers: {error}.") from None
    if not np.isfinite(row).all():
        raise InputError(f"{place}: holds a number that is not finite.")
    return " ".join(fields[:-width]), row


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
