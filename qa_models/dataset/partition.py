"""Read, repair and split a spec's data into training and validation questions."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Partition:
    """The training and validation questions, their digests, and notes for the user."""

    train: list[Question]
    validation: list[Question]
    seen: Seen
    counts: dict[str, int] | None  # as ScoringSet.counts, before `validation_limit`
    notes: list[str]


def partition(config: DataConfig, inherited: Seen) -> Partition:
    """Read and split the data. `inherited` holds the questions that the base models have seen."""
    parsed = config.read("train")
    repairs = repair(parsed.questions)
    _require_answers(config.name("train"), parsed, repairs)
    train, notes = repairs.usable, _notes(config, "train", parsed, repairs)
    if not config.is_split:
        source, parsed = config.name("validation"), config.read("validation")
        repairs = repair(parsed.questions)
        validation = for_scoring(repairs.questions)
        notes += _notes(config, "validation", parsed, repairs)
    else:
        source = config.name("train")
        share = _share(config, len(train))
        train, validation = _split(config, share, train, inherited)

    train, disputes = votes.for_training(train)
    notes += [f"data.train: {note}" for note in disputes]
    trained, counts = Seen.of(train, []), None
    if config.version > 1 and validation:
        # Drop only questions that were trained on. Those that validated a base model may validate
        # again.
        kept = _unseen(source, validation, trained | Seen(inherited.trained))
        validation, counts = kept.questions, kept.counts()
        notes += [f"data.validation: {line}" for line in left_out_sentences(counts, "validation")]
    if not config.is_split:
        _require_answers(source, parsed, repairs)
    elif len(validation) < MIN_VALIDATION_QUESTIONS:
        notes.append(
            f"data.validation: scores on only {len(validation)} questions are mostly noise. "
            "Label more questions, or give it a larger share."
        )
    validation = split.sample(validation, config.validation_limit)
    if config.train_on_validation:
        train, _ = votes.for_training(repairs.usable)
        trained = Seen.of(train, [])
    if count := sum(question.unanswerable for question in train):
        note = f"data.train: {count:,} of {len(train):,} questions are trained as unanswerable."
        if not any(question.unanswerable for question in validation):
            note += " Validation has none to choose a threshold on, so models will always answer."
        elif config.train_on_validation:
            note += " The threshold for no answer is chosen on questions that were trained on."
        notes.append(note)
    return Partition(train, validation, trained | Seen.of([], validation), counts, notes)


def _share(config: DataConfig, questions: int) -> float:
    if isinstance(config.validation, float):
        return config.validation
    if config.version == 1:
        return MIN_SHARE
    return min(max(DEFAULT_VALIDATION_QUESTIONS / questions, MIN_SHARE), MAX_SHARE)


def _split(
    config: DataConfig, share: float, questions: list[Question], inherited: Seen
) -> tuple[list[Question], list[Question]]:
    try:
        if config.version == 1:
            return split_v1.split(questions, share)
        train_only = {
            questions[n].id for n in np.flatnonzero(is_among(questions, inherited.trained))
        }
        return split.split(questions, share, train_only)
    except InputError as error:
        raise InputError(f"{config.name('train')}: {error}") from None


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
