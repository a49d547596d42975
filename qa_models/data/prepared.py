"""Training and validation data, tokenised once into a cache that is keyed by content."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from qa_models.data import layouts, sources, splitting
from qa_models.data.cache import cached
from qa_models.data.corpus import Corpus, by_frequency, map_array, tokenise
from qa_models.data.files import file_digest, read_json
from qa_models.data.lexicon import Lexicon
from qa_models.data.questions import Question, locate
from qa_models.data.vectors import Vectors, find_vectors, read_vectors
from qa_models.errors import InputError
from qa_models.settings import Settings

# Raise this when the tokenizer, the word table or the split changes.
_VERSION = 1


class DataConfig(Settings):
    train: str = Field(min_length=1)
    validation: float | str = 0.03
    validation_limit: int | None = Field(None, ge=1)
    test: str | None = Field(None, min_length=1)
    vectors: str | None = Field(None, min_length=1)

    @field_validator("validation")
    @classmethod
    def _a_share(cls, value: float | str) -> float | str:
        if isinstance(value, float) and not 0 < value < 1:
            raise ValueError(f"must be a file, or a share between 0 and 1, not {value:g}")
        return value


class PreparedData:
    """One entry of the cache. Opening it is cheap, and its arrays are memory-mapped."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary: dict[str, Any] = read_json(folder / "summary.json")
        self.train = Corpus.open(folder / "train")
        self.validation = Corpus.open(folder / "validation")

    @cached_property
    def validation_questions(self) -> list[Question]:
        return sources.read_questions(str(self.folder / "validation.jsonl"))

    def lexicon(self) -> Lexicon:
        vectors = _open_vectors(self.folder.parent / self.summary["vectors_entry"])
        return Lexicon(read_json(self.folder / "frequent.json"), vectors)


def prepare(config: DataConfig, tokenizer: str = "words") -> PreparedData:
    """Open the cache entry for this data, building it first if need be. Test data is not read."""
    prints = {"train": sources.fingerprint(config.train, "train")}
    if isinstance(config.validation, str):
        prints["validation"] = sources.fingerprint(config.validation, "validation")
    path, member = find_vectors(config.vectors) if config.vectors else (None, "")
    if path:
        prints["vectors"] = file_digest(path) + (f"#{member}" if member else "")
    vectors = cached(
        "vectors",
        [_VERSION, prints.get("vectors")],
        lambda folder: _save_vectors(
            read_vectors(path, member) if path else Vectors.none(), folder
        ),
    )
    share = None if "validation" in prints else config.validation
    key = [_VERSION, prints, share, config.validation_limit, tokenizer]
    return PreparedData(cached("data", key, lambda folder: _build(config, prints, vectors, folder)))


def _save_vectors(vectors: Vectors, folder: Path) -> None:
    (folder / "words.json").write_text(json.dumps(vectors.words))
    np.save(folder / "values.npy", vectors.values)


def _open_vectors(folder: Path) -> Vectors:
    return Vectors(read_json(folder / "words.json"), map_array(folder / "values.npy"))


def _build(config: DataConfig, prints: dict[str, str], vectors: Path, folder: Path) -> None:
    train, notes = _usable(config.train, "train")
    if isinstance(config.validation, str):
        validation, more = _usable(config.validation, "validation")
        notes += more
    else:
        try:
            train, validation = splitting.split(train, config.validation)
        except InputError as error:
            raise InputError(f"{config.train}: {error}") from None
    validation = splitting.sample(validation, config.validation_limit)

    tokens, spellings = tokenise(train)
    lexicon = Lexicon(by_frequency(tokens, spellings), _open_vectors(vectors))
    corpus = Corpus(tokens, lexicon.describe(spellings))
    corpus.save(folder / "train")
    Corpus.of(validation, lexicon).save(folder / "validation")
    rows = "".join(json.dumps(layouts.to_row(question)) + "\n" for question in validation)
    (folder / "validation.jsonl").write_text(rows)
    (folder / "frequent.json").write_text(json.dumps(lexicon.frequent))
    summary = {
        "train_questions": len(train),
        "validation_questions": len(validation),
        "chance_loss": corpus.chance_loss,
        "vectors": len(lexicon.vectors.words),
        "vector_width": lexicon.vectors.values.shape[1],
        "vectors_entry": vectors.name,
        "fingerprints": prints,
        "notes": notes,
    }
    (folder / "summary.json").write_text(json.dumps(summary))


def _usable(source: str, role: str) -> tuple[list[Question], list[str]]:
    """The questions whose answer is in their context, and a note on each kind of fault."""
    located = [(question, locate(question)) for question in sources.read_questions(source, role)]
    usable = [question for question, location in located if location]
    if not usable:
        raise InputError(f"{source}: no question has an answer that stands in its context.")
    faults = {
        "had a wrong or missing offset, now repaired": [
            question.id for question, location in located if location and location.repaired
        ],
        "have no answer in their context and are left out": [
            question.id for question, location in located if not location
        ],
    }
    return usable, [
        f"data.{role}: {len(ids):,} of {len(located):,} questions {fault}: "
        + ", ".join(ids[:5] + ["..."] * (len(ids) > 5))
        for fault, ids in faults.items()
        if ids
    ]
