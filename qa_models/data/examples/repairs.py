"""Check every answer against its context, repair its offset, and report what was changed."""

from dataclasses import dataclass, field, replace

from qa_models.data.examples.questions import DERIVED_ID, Answer, Question, locate_answer

_MAX_IDS_IN_NOTE = 5
ANSWER_FIELD_PHRASE = "an `answer` or `answers` field"


@dataclass
class Repairs:
    """The result of `repair`. `usable` questions have a correct offset, or are unanswerable."""

    questions: list[Question]
    usable: list[Question] = field(default_factory=list)
    repaired: list[str] = field(default_factory=list)  # ids
    unusable: list[str] = field(default_factory=list)  # ids; no answer is in the context
    unlabelled: list[str] = field(default_factory=list)  # ids

    def notes(self, label: str, is_scored: bool = False) -> list[str]:
        consequence = "can hardly be answered" if is_scored else "are left out"
        faults = {
            "had a wrong or missing offset or spelling, now repaired": self.repaired,
            f"have no answer in their context and {consequence}": self.unusable,
            f"lack {ANSWER_FIELD_PHRASE}, so they can only be predicted": self.unlabelled,
        }
        return [
            f"{label}: {len(ids):,} of {len(self.questions):,} questions {fault}: "
            + ", ".join(
                self._display_names(ids[:_MAX_IDS_IN_NOTE])
                + ["..."] * (len(ids) > _MAX_IDS_IN_NOTE)
            )
            for fault, ids in faults.items()
            if ids
        ]

    def _display_names(self, ids: list[str]) -> list[str]:
        """Name questions by id, or by their text if the id is derived and so not in the file."""
        named = (question for question in self.questions if question.id in ids)
        return [repr(q.question[:60]) if DERIVED_ID.fullmatch(q.id) else q.id for q in named]


def repair(questions: list[Question]) -> Repairs:
    """Align each answer with its context, and sort the questions by the outcome."""
    repairs = Repairs(questions)
    for question in questions:
        locations = [locate_answer(answer, question.context) for answer in question.answers]
        if not any(locations) and not question.unanswerable:
            (repairs.unusable if locations else repairs.unlabelled).append(question.id)
            continue
        if any(place and place.repaired for place in locations):
            repairs.repaired.append(question.id)
        # An answer that is not in the context goes last, where it still counts in scoring.
        found = [Answer(question.context[p.start : p.end], p.start) for p in locations if p]
        found += [
            Answer(a.text, None) for a, p in zip(question.answers, locations, strict=True) if not p
        ]
        answers = tuple(found)
        is_same = answers == question.answers
        repairs.usable.append(question if is_same else replace(question, answers=answers))
    return repairs


def for_scoring(questions: list[Question]) -> list[Question]:
    """The labelled questions, prepared for scoring as validation or test data.

    If the context spells an answer differently from the label, both spellings are accepted.
    """
    repaired_by_id = {question.id: question for question in repair(questions).usable}
    found = []
    for question in (each for each in questions if each.answers or each.unanswerable):
        answers = repaired_by_id.get(question.id, question).answers
        if answers != question.answers:
            known = {answer.text.strip() for answer in answers}
            given = [answer.text for answer in question.answers if answer.text.strip() not in known]
            answers += tuple(Answer(text, None) for text in given)
        found.append(replace(question, answers=answers))
    return found
