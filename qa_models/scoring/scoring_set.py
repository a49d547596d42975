"""Select the questions that a model can fairly be scored on, and count those left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qa_models.data.examples.questions import Question
from qa_models.scoring.seen import Seen, is_among
from qa_models.scoring.withheld import withheld_ids

_CAUSES = {
    "trained": "trained the model or one that it started from",
    "chosen": "chose the model or one that it started from, as validation data",
    "withheld": "have an empty answer or a placeholder, as if the real answers were withheld",
}


@dataclass(frozen=True)
class ScoringSet:
    """The questions to score, and the number left out for each cause."""

    questions: list[Question]
    left_out: dict[str, int]  # by cause: trained, chosen and withheld

    def counts(self) -> dict[str, int]:
        return {"scored": len(self.questions)} | self.left_out


def scoring_set(
    labelled: Sequence[Question],
    seen: Seen,
    marks_impossible: bool = False,
    predictions: Mapping[str, str] | None = None,
) -> ScoringSet:
    """Leave out the questions that the model has `seen`, and those whose answers are withheld."""
    withheld = withheld_ids(labelled, marks_impossible, predictions or {})
    causes = np.select(
        [
            np.array([question.id in withheld for question in labelled], bool),
            is_among(labelled, seen.trained),
            is_among(labelled, seen.chosen),
        ],
        ["withheld", "trained", "chosen"],
        "",
    ).tolist()
    kept = [question for question, cause in zip(labelled, causes, strict=True) if not cause]
    return ScoringSet(kept, {cause: causes.count(cause) for cause in _CAUSES})


def result_sentences(result: Mapping[str, Any]) -> list[str]:
    """Sentences on the questions that the scores in a model's `result.json` leave out."""
    counts = result.get("question_counts", {})
    return [line for role in counts for line in left_out_sentences(counts[role], role)]


def left_out_sentences(counts: Mapping[str, int] | None, role: str) -> list[str]:
    """Describe `ScoringSet.counts` if any question was left out. `role` is, say, "test"."""
    found = [f"{counts[k]:,} {text}" for k, text in _CAUSES.items() if counts and counts[k]]
    if not counts or not found:
        return []
    total, causes = sum(counts.values()), "; ".join(found)
    if not counts["scored"]:
        return [f"There is no {role} score. Of the {total:,} {role} questions, {causes}."]
    left_out = total - counts["scored"]
    return [f"The {role} score leaves out {left_out:,} of {total:,} questions: {causes}."]
