"""Read, repair and split a spec's data into training and validation questions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qa_models.data.examples import votes
from qa_models.data.examples.questions import Question, locate
from qa_models.data.examples.repairs import ANSWER_FIELD_PHRASE, Repairs, for_scoring, repair
from qa_models.data.schema.rows import ParsedSource
from qa_models.dataset import sources, split, split_v1
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from qa_models.scoring.scoring_set import ScoringSet, left_out_sentences, scoring_set
from qa_models.scoring.seen import Seen, is_among

MIN_VALIDATION_QUESTIONS = 20  # a smaller split gets a warning
# The default share holds out this many questions, within these bounds.
DEFAULT_VALIDATION_QUESTIONS, MIN_SHARE, MAX_SHARE = 200, 0.03, 0.2


class Fold(NamedTuple):
    train: list[Question]
    validation: list[Question]


@dataclass(frozen=True)
class Partition:
    """The training and validation questions, their digests, and notes for the user."""

    folds: list[Fold]  # one, unless `data.folds` is set. A single training uses the first
    validation: list[Question]  # of all folds
    seen: Seen
    counts: dict[str, int] | None  # as ScoringSet.counts, before `validation_limit`
    notes: list[str]

    @property
    def train(self) -> list[Question]:
        return self.folds[0].train


def partition(config: DataConfig, inherited: Seen) -> Partition:
    """Read and split the data. `inherited` holds the questions that the base models have seen."""
    parsed = config.read("train")
    repairs = repair(parsed.questions)
    _require_answers(config.name("train"), parsed, repairs)
    labels, notes = repairs.usable, _notes(config, "train", parsed, repairs)
    if config.is_split:
        source, folds = config.name("train"), _split(config, labels, inherited)
    else:
        source, parsed = config.name("validation"), config.read("validation")
        repairs = repair(parsed.questions)
        folds = [Fold(labels, for_scoring(repairs.questions))]
        notes += _notes(config, "validation", parsed, repairs)

    voted = [votes.for_training(fold.train) for fold in folds]
    notes += [f"data.train: {note}" for note in voted[0][1]]
    folds = [Fold(train, fold.validation) for (train, _), fold in zip(voted, folds, strict=True)]
    counts = None
    if config.version > 1 and folds[0].validation:
        # Drop only questions that were trained on. Those that validated a base model may validate
        # again.
        before = Seen(inherited.trained)
        kept = [_unseen(source, f.validation, Seen.of(f.train, []) | before) for f in folds]
        folds = [Fold(fold.train, each.questions) for fold, each in zip(folds, kept, strict=True)]
        counts = {key: sum(each.counts()[key] for each in kept) for key in kept[0].counts()}
        notes += [f"data.validation: {line}" for line in left_out_sentences(counts, "validation")]
    if not config.is_split:
        _require_answers(source, parsed, repairs)
    elif (count := sum(len(fold.validation) for fold in folds)) < MIN_VALIDATION_QUESTIONS:
        notes.append(
            f"data.validation: scores on only {count} questions are mostly noise. "
            "Label more questions, or give it a larger share."
        )
    folds = [Fold(f.train, split.sample(f.validation, config.validation_limit)) for f in folds]
    validation = [question for fold in folds for question in fold.validation]
    if config.train_on_validation:
        folds = [Fold(votes.for_training(labels)[0], folds[0].validation)]
    notes += _unanswerable_notes(config, folds[0].train, validation)
    return Partition(folds, validation, Seen.of(folds[0].train, validation), counts, notes)


def _unanswerable_notes(
    config: DataConfig, train: list[Question], validation: list[Question]
) -> list[str]:
    count = sum(question.unanswerable for question in train)
    note = f"data.train: {count:,} of {len(train):,} questions are trained as unanswerable."
    if not any(question.unanswerable for question in validation):
        note += " Validation has none to choose a threshold on, so models will always answer."
    elif config.train_on_validation:
        note += " The threshold for no answer is chosen on questions that were trained on."
    return [note] if count else []


def _share(config: DataConfig, questions: int) -> float:
    if isinstance(config.validation, float):
        return config.validation
    if config.version == 1:
        return MIN_SHARE
    return min(max(DEFAULT_VALIDATION_QUESTIONS / questions, MIN_SHARE), MAX_SHARE)


def _split(config: DataConfig, questions: list[Question], inherited: Seen) -> list[Fold]:
    share = _share(config, len(questions))
    train_only = {questions[n].id for n in np.flatnonzero(is_among(questions, inherited.trained))}
    try:
        if config.folds:
            new = [question for question in questions if question.id not in train_only]
            return [_fold(questions, part) for part in split.folds(new or questions, config.folds)]
        if config.version == 1:
            return [Fold(*split_v1.split(questions, share))]
        return [Fold(*split.split(questions, share, train_only))]
    except InputError as error:
        raise InputError(f"{config.name('train')}: {error}") from None


def _fold(questions: list[Question], held_out: list[Question]) -> Fold:
    contexts = {question.context for question in held_out}
    return Fold([question for question in questions if question.context not in contexts], held_out)


def _unseen(source: str, validation: list[Question], seen: Seen) -> ScoringSet:
    """Drop validation questions that were trained on. Raises if no usable one is left."""
    kept = scoring_set(validation, seen)
    reasons = left_out_sentences(kept.counts(), "validation")
    if reasons and not any(map(locate, kept.questions)):
        rest = " None of the rest has an answer in its context." if kept.questions else ""
        raise InputError(
            f"{source}: {reasons[0]}{rest} Give data.validation answered questions that nothing "
            "was trained on."
        )
    return kept


def _require_answers(source: str, parsed: ParsedSource, repairs: Repairs) -> None:
    if not any(question.answers for question in repairs.usable):
        if repairs.unusable:
            raise InputError(f"{source}: no question has an answer that stands in its context.")
        hint = sources.answer_column_hint(parsed)
        raise InputError(f"{source}: no question has {ANSWER_FIELD_PHRASE}. {hint}")


def _notes(config: DataConfig, role: str, parsed: ParsedSource, repairs: Repairs) -> list[str]:
    label = f"data.{role}"
    notes = [f"{label}: {note}" for note in sources.source_notes(parsed, config.columns or {})]
    return notes + repairs.notes(label, is_scored=role == "validation")
