"""Training and validation data, tokenised once into a cache that is keyed by content."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qa_models.data import languages, layouts, sources, splitting, starts
from qa_models.data.cache import cached
from qa_models.data.config import DataConfig as DataConfig
from qa_models.data.corpus import (
    Corpus,
    Vocabulary,
    by_frequency,
    map_array,
    open_vocabulary,
    tokenise_words,
)
from qa_models.data.files import file_digest, read_json
from qa_models.data.lexicon import Lexicon
from qa_models.data.questions import Answer, Question, context_digest
from qa_models.data.repairing import UNLABELLED, Repairs, for_scoring, repair
from qa_models.data.vectors import Vectors, find_vectors, read_vectors
from qa_models.errors import InputError
from qa_models.score_rules import rule_name

# Raise this when the readers, the tokenizer, the word table or the split changes.
_VERSION = 6
_VECTORS_VERSION = 2
_FEW_VALIDATION = 20
_WORD_TOKENIZER = "word_tokenizer.json"


class PreparedData:
    """One entry of the cache. Opening it is cheap, and its arrays are memory-mapped.

    For each saved model or encoder that a trial may start from, the entry also holds its files and
    the data in its tokens, so that a node needs nothing else. `start` picks one of those.
    """

    def __init__(self, folder: Path, start: str = "") -> None:
        self.folder = folder
        self.summary: dict[str, Any] = read_json(folder / "summary.json")
        home = folder / f"start-{self.summary['starts'].index(start)}" if start else folder
        self._home = home
        self.start = home / "model" if start else None
        self.train = Corpus.open(home / "train")
        self.validation = Corpus.open(home / "validation")

    @cached_property
    def validation_questions(self) -> list[Question]:
        lines = (self.folder / "validation.jsonl").read_text().splitlines()
        pairs = zip(lines, read_json(self.folder / "validation_languages.json"), strict=True)
        return [_stored_question(json.loads(line), language) for line, language in pairs]

    @property
    def word_tokenizer(self) -> int:
        """The version of the tokenizer that cut this data, if that is in words."""
        return read_json(self._home / _WORD_TOKENIZER)

    @property
    def identity(self) -> str:
        """Equal for equal data that was prepared alike."""
        return self.folder.name

    def vocabulary(self) -> Vocabulary:
        if self.start:
            return open_vocabulary(self.start, self.train.table is not None)
        vectors = _open_vectors(self.folder.parent / self.summary["vectors_entry"])
        return Lexicon(read_json(self.folder / "frequent.json"), vectors, self.word_tokenizer)

    def overlap(self, questions: list[Question], role: str) -> list[str]:
        """A note if some of the questions are about a context that is trained on."""
        return _overlap(map_array(self.folder / "contexts.npy"), questions, role)


def _stored_question(row: dict[str, Any], language: str) -> Question:
    answers = tuple(map(Answer, row["answers"]["text"], row["answers"]["answer_start"]))
    texts = row["id"], row["question"], row["context"]
    return Question(*texts, answers, row["title"], not answers, language)


def prepare(config: DataConfig, start_names: Sequence[str] = ()) -> PreparedData:
    """Open the cache entry for this data, building it first if need be. Test data is not read."""
    roles = ["train", "validation"] if isinstance(config.validation, str) else ["train"]
    prints = {role: config.fingerprint(role) for role in roles}
    vectors, vectors_print = cached_vectors(config.vectors)
    prints |= {"vectors": vectors_print} if vectors_print else {}
    prints |= {f"model {name}": starts.start_digest(name) for name in start_names}
    share = None if "validation" in prints else config.validation
    columns = sorted((config.columns or {}).items())
    key = [prints, share, config.validation_limit, columns, config.language, config.version]

    def build(folder: Path) -> None:
        summary = _build(config, _open_vectors(vectors), start_names, folder)
        summary |= {"vectors_entry": vectors.name, "fingerprints": prints}
        (folder / "summary.json").write_text(json.dumps(summary))

    return PreparedData(cached("data", [_VERSION, *key], build))


def cached_vectors(source: str | None) -> tuple[Path, str | None]:
    """The cache entry and the fingerprint."""
    path, member = find_vectors(source) if source else (None, "")
    fingerprint = file_digest(path) + (f"#{member}" if member else "") if path else None

    def save(folder: Path) -> None:
        vectors = read_vectors(path, member) if path else Vectors.none()
        (folder / "words.json").write_text(json.dumps(vectors.words))
        np.save(folder / "values.npy", vectors.values)

    return cached("vectors", [_VECTORS_VERSION, fingerprint], save), fingerprint


def _open_vectors(folder: Path) -> Vectors:
    return Vectors(read_json(folder / "words.json"), map_array(folder / "values.npy"))


def _build(
    config: DataConfig, vectors: Vectors, start_names: Sequence[str], folder: Path
) -> dict[str, Any]:
    train, validation, notes = _parts(config)
    notes += [f"data.train: {note}" for note in languages.model_notes(train, start_names)]
    contexts = _digests(list({question.context for question in train}))
    np.save(folder / "contexts.npy", contexts)
    rows = "".join(map(layouts.to_line, validation))
    (folder / "validation.jsonl").write_text(rows)
    (folder / "validation_languages.json").write_text(json.dumps([q.language for q in validation]))

    tokens, spellings = tokenise_words(train, config.word_tokenizer)
    lexicon = Lexicon(by_frequency(tokens, spellings), vectors, config.word_tokenizer)
    (folder / _WORD_TOKENIZER).write_text(json.dumps(lexicon.tokenizer))
    corpus = Corpus(tokens, lexicon.describe(spellings))
    corpus.save(folder / "train")
    Corpus.of(validation, lexicon).save(folder / "validation")
    (folder / "frequent.json").write_text(json.dumps(lexicon.frequent))
    for number, name in enumerate(start_names):
        home, source = folder / f"start-{number}", starts.start_folder(name)
        vocabulary = open_vocabulary(source, (source / "words.json").exists())
        starts.copy_start(name, home / "model")
        if isinstance(vocabulary, Lexicon):
            (home / _WORD_TOKENIZER).write_text(json.dumps(vocabulary.tokenizer))
        Corpus.of(train, vocabulary).save(home / "train")
        Corpus.of(validation, vocabulary).save(home / "validation")
    return {
        "train_questions": len(train),
        "validation_questions": len(validation),
        "chance_loss": corpus.chance_loss,
        "vectors": len(vectors.words),
        "vector_width": vectors.values.shape[1],
        "rule": rule_name(question.language for question in validation),
        "starts": list(start_names),
        "notes": notes + _overlap(contexts, validation, "validation"),
    }


def _parts(config: DataConfig) -> tuple[list[Question], list[Question], list[str]]:
    """The training and validation questions, and notes on them."""
    repairs, notes = _checked(config, "train")
    train = repairs.usable
    if isinstance(config.validation, str):
        repairs, more = _checked(config, "validation")
        validation = for_scoring(repairs.questions)
        notes += more
    else:
        try:
            train, validation = splitting.split(train, config.validation)
        except InputError as error:
            raise InputError(f"{config.train}: {error}") from None
        if len(validation) < _FEW_VALIDATION:
            notes.append(
                f"data.validation: scores on only {len(validation)} questions are mostly noise. "
                "Give it a larger share, or a file."
            )
    validation = splitting.sample(validation, config.validation_limit)
    if count := sum(question.unanswerable for question in train):
        note = f"data.train: {count:,} of {len(train):,} questions are trained as unanswerable."
        if not any(question.unanswerable for question in validation):
            note += " Validation has none to choose a threshold on, so models will always answer."
        notes.append(note)
    return train, validation, notes


def _checked(config: DataConfig, role: str) -> tuple[Repairs, list[str]]:
    source, reading = getattr(config, role), config.read(role)
    repairs = repair(reading.questions)
    if not any(question.answers for question in repairs.usable):
        if repairs.unusable:
            raise InputError(f"{source}: no question has an answer that stands in its context.")
        hint = sources.naming_answers(reading)
        raise InputError(f"{source}: no question has {UNLABELLED}. {hint}")
    label = f"data.{role}"
    notes = [f"{label}: {note}" for note in sources.reading_notes(reading, config.columns or {})]
    return repairs, notes + repairs.notes(label, is_scored=role == "validation")


def _digests(contexts: list[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(context_digest, contexts)), np.uint64)


def _overlap(trained: np.ndarray, questions: list[Question], role: str) -> list[str]:
    contexts = list({question.context for question in questions})
    shared = {contexts[n] for n in np.flatnonzero(np.isin(_digests(contexts), trained))}
    ids = [question.id for question in questions if question.context in shared]
    note = (
        f"data.{role}: {len(shared):,} of its {len(contexts):,} contexts are shared with the "
        f"training data, so its scores read high. That is {len(ids):,} questions, such as "
    )
    return [f"{note}{ids[0]}."] if ids else []
