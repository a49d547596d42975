"""Training and validation data, tokenised once into a cache that is keyed by content."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qa_models.data.batching.corpus import (
    Corpus,
    Vocabulary,
    map_array,
    open_vocabulary,
    tokenise_words,
    words_by_frequency,
)
from qa_models.data.examples.questions import Answer, Question, context_digest
from qa_models.data.files import base_models
from qa_models.data.files.local import read_json
from qa_models.data.schema import layouts
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.vectors import (
    Vectors,
    find_vectors,
    read_vectors,
    vectors_fingerprint,
)
from qa_models.dataset.cache import cached, entry_name
from qa_models.dataset.config import DataConfig
from qa_models.dataset.partition import Fold, partition
from qa_models.dataset.provenance import Provenance
from qa_models.dataset.split import sample
from qa_models.scoring import languages
from qa_models.scoring.rules import rule_name
from qa_models.scoring.scoring_set import scoring_set
from qa_models.scoring.seen import SEEN_FILE, Seen, question_digests

# Increase this when file parsing, the tokenizer, the word table or the split changes.
_CACHE_VERSION = 12
_VECTORS_VERSION = 2
_WORD_TOKENIZER_FILE = "word_tokenizer.json"
_QUESTIONS_TO_COMPARE_BASE_MODELS = 400


class PreparedData:
    """One entry of the cache. Opening it is cheap, and its arrays are memory-mapped.

    For each base model that a trial may start from, the entry also holds the model's files and the
    data in its tokens, so that a node needs nothing else. `base_model` selects one by name, and
    `fold` one of `data.folds`.
    """

    def __init__(self, folder: Path, base_model: str = "", fold: int = 0) -> None:
        self.folder, self.fold = folder, fold
        self.summary: dict[str, Any] = read_json(folder / "summary.json")
        self._subfolder = subfolder = self._subfolder_of(base_model)
        self.base_model_folder = subfolder / "model" if base_model else None
        self.train = Corpus.open(_fold_folder(subfolder, fold) / "train")
        self.validation = Corpus.open(_fold_folder(subfolder, fold) / "validation")

    @property
    def folds(self) -> int:
        return self.summary["folds"]

    @cached_property
    def validation_questions(self) -> list[Question]:
        return _read_questions(_fold_folder(self.folder, self.fold) / "validation")

    def validation_of_all_folds(self) -> list[Question]:
        folders = (_fold_folder(self.folder, fold) for fold in range(self.folds))
        return [question for each in folders for question in _read_questions(each / "validation")]

    def train_sample(self) -> list[Question]:
        """Training questions on which to compare the base models, where validation has too few."""
        return _read_questions(self.folder / "train_sample")

    @property
    def word_tokenizer(self) -> int:
        """The version of the word tokenizer, if this data is tokenised into words."""
        return read_json(self._subfolder / _WORD_TOKENIZER_FILE)

    @property
    def identity(self) -> str:
        """A hash of the data and its settings, independent of where the files and models are."""
        return self.summary["identity"]

    def vocabulary(self) -> Vocabulary:
        if self.base_model_folder:
            return open_vocabulary(self.base_model_folder, self.train.table is not None)
        vectors = _open_vectors(self.folder.parent / self.summary["vectors_entry"])
        frequent = read_json(_fold_folder(self.folder, self.fold) / "frequent.json")
        return Lexicon(frequent, vectors, self.word_tokenizer)

    def seen(self, base_model: str = "") -> Seen:
        """The training and validation questions, with those that `base_model` has seen."""
        path = self._subfolder_of(base_model) / SEEN_FILE
        return Seen.from_json(path.read_bytes(), path)

    def overlap(self, questions: list[Question], role: str) -> list[str]:
        """A note if some of the questions are about a context that is trained on."""
        return _overlap_notes(map_array(self.folder / "contexts.npy"), questions, role)

    def _subfolder_of(self, base_model: str) -> Path:
        if not base_model:
            return self.folder
        return self.folder / f"start-{self.summary['starts'].index(base_model)}"


def _fold_folder(parent: Path, fold: int) -> Path:
    return parent / f"fold-{fold}" if fold else parent


def _write_questions(stem: Path, questions: list[Question]) -> None:
    stem.with_suffix(".jsonl").write_text("".join(map(layouts.to_line, questions)))
    stem.with_suffix(".languages.json").write_text(json.dumps([q.language for q in questions]))


def _read_questions(stem: Path) -> list[Question]:
    lines = stem.with_suffix(".jsonl").read_text().splitlines()
    pairs = zip(lines, read_json(stem.with_suffix(".languages.json")), strict=True)
    return [_stored_question(json.loads(line), language) for line, language in pairs]


def _stored_question(row: dict[str, Any], language: str) -> Question:
    answers = tuple(map(Answer, row["answers"]["text"], row["answers"]["answer_start"]))
    texts = row["id"], row["question"], row["context"]
    return Question(*texts, answers, row["title"], not answers, language)


def prepare(config: DataConfig, base_model_names: Sequence[str] = ()) -> PreparedData:
    """Open the cache entry for this data, building it first if need be. Test data is not read."""
    roles = ["train"] if config.is_split else ["train", "validation"]
    fingerprints = {role: config.fingerprint(role) for role in roles}
    vectors, vectors_digest = cached_vectors(config.vectors)
    fingerprints |= {"vectors": vectors_digest} if vectors_digest else {}
    fingerprints |= {
        f"model {name}": base_models.base_model_digest(name) for name in base_model_names
    }
    share = None if "validation" in fingerprints else config.folds or config.validation
    columns = sorted((config.columns or {}).items())
    settings = [share, config.validation_limit, columns, config.language, config.version]
    key: list[Any] = [fingerprints, *settings]
    key += ["train_on_validation"] if config.train_on_validation else []
    trusted = config.all_paths()
    inherited = {
        n: Provenance.read(base_models.base_model_folder(n)).seen(trusted) for n in base_model_names
    }
    key += [[hashlib.sha256(seen.to_json()).hexdigest(), seen.notes] for seen in inherited.values()]

    def build(folder: Path) -> None:
        summary = _build(config, _open_vectors(vectors), inherited, folder)
        summary |= {"vectors_entry": vectors.name, "fingerprints": fingerprints}
        summary["identity"] = entry_name(
            "data", [_CACHE_VERSION, [*fingerprints.values()], *key[1:]]
        )
        (folder / "summary.json").write_text(json.dumps(summary))

    return PreparedData(cached("data", [_CACHE_VERSION, *key], build))


def cached_vectors(source: str | None) -> tuple[Path, str | None]:
    """Cache the word vectors. Returns the entry's folder and the source's fingerprint."""
    path, member = find_vectors(source) if source else (None, "")
    fingerprint = vectors_fingerprint(source) if source else None

    def save(folder: Path) -> None:
        vectors = read_vectors(path, member) if path else Vectors.none()
        (folder / "words.json").write_text(json.dumps(vectors.words))
        np.save(folder / "values.npy", vectors.values)

    return cached("vectors", [_VECTORS_VERSION, fingerprint], save), fingerprint


def _open_vectors(folder: Path) -> Vectors:
    return Vectors(read_json(folder / "words.json"), map_array(folder / "values.npy"))


def _build(
    config: DataConfig, vectors: Vectors, inherited: Mapping[str, Seen], folder: Path
) -> dict[str, Any]:
    """Fill the entry and return its summary. `inherited` is what each base model has seen."""
    base_model_names, before = list(inherited), Seen()
    for seen in inherited.values():
        before |= seen
    parts = partition(config, before)
    train, validation, notes = parts.train, parts.validation, [*before.notes, *parts.notes]
    (folder / SEEN_FILE).write_bytes(parts.seen.to_json())
    notes += [f"data.train: {note}" for note in languages.model_notes(train, base_model_names)]
    contexts = _context_digests(list({question.context for question in train}))
    if not config.train_on_validation:
        notes += _overlap_notes(contexts, parts.folds[0].validation, "validation")
    np.save(folder / "contexts.npy", contexts)
    wanted = _QUESTIONS_TO_COMPARE_BASE_MODELS - len(validation)
    is_needed = len(base_model_names) > 1 and wanted > 0 and not config.folds
    unseen = scoring_set(train, Seen(before.trained)).questions if is_needed else []
    _write_questions(folder / "train_sample", sample(unseen, wanted))

    (folder / _WORD_TOKENIZER_FILE).write_text(json.dumps(config.word_tokenizer))
    chance_losses = [
        _write_in_words(fold, _fold_folder(folder, number), vectors, config.word_tokenizer)
        for number, fold in enumerate(parts.folds)
    ]
    for number, name in enumerate(base_model_names):
        subfolder, source = folder / f"start-{number}", base_models.base_model_folder(name)
        vocabulary = open_vocabulary(source, (source / "words.json").exists())
        base_models.copy_base_model(name, subfolder / "model")
        (subfolder / SEEN_FILE).write_bytes((parts.seen | inherited[name]).to_json())
        if isinstance(vocabulary, Lexicon):
            (subfolder / _WORD_TOKENIZER_FILE).write_text(json.dumps(vocabulary.tokenizer))
        for n, fold in enumerate(parts.folds):
            _fold_folder(subfolder, n).mkdir(exist_ok=True)
            for role, questions in fold._asdict().items():
                Corpus.of(questions, vocabulary).save(_fold_folder(subfolder, n) / role)
    return {
        "train_questions": len(train),
        "validation_questions": len(validation),
        "validation_counts": parts.counts,
        "validation_digest": hashlib.sha256(question_digests(validation).tobytes()).hexdigest(),
        "folds": len(parts.folds),
        "chance_loss": chance_losses[0],
        "vectors": len(vectors.words),
        "vector_width": vectors.values.shape[1],
        "rule": rule_name(question.language for question in validation),
        "language": languages.known_language(train),
        "starts": list(base_model_names),
        "notes": notes,
    }


def _write_in_words(fold: Fold, folder: Path, vectors: Vectors, tokenizer: int) -> float:
    """Write a fold for the readers that start from scratch, and return its chance loss."""
    folder.mkdir(exist_ok=True)
    _write_questions(folder / "validation", fold.validation)
    tokens, spellings = tokenise_words(fold.train, tokenizer)
    lexicon = Lexicon(words_by_frequency(tokens, spellings), vectors, tokenizer)
    corpus = Corpus(tokens, lexicon.describe(spellings))
    corpus.save(folder / "train")
    Corpus.of(fold.validation, lexicon).save(folder / "validation")
    (folder / "frequent.json").write_text(json.dumps(lexicon.frequent))
    return corpus.chance_loss


def _context_digests(contexts: list[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(context_digest, contexts)), np.uint64)


def _overlap_notes(trained: np.ndarray, questions: list[Question], role: str) -> list[str]:
    contexts = list({question.context for question in questions})
    shared = {contexts[n] for n in np.flatnonzero(np.isin(_context_digests(contexts), trained))}
    ids = [question.id for question in questions if question.context in shared]
    note = (
        f"data.{role}: {len(shared):,} of its {len(contexts):,} contexts are shared with the "
        f"training data. For {len(ids):,} questions, only the question is new to the model, "
        "such as "
    )
    return [f"{note}{ids[0]}."] if ids else []
