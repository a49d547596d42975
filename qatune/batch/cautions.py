"""Warnings about whatever held a model back, counted over all chunks of questions."""

from qa_models.answering import Prediction
from qa_models.data import languages
from qa_models.data.corpus import NO_ANSWER, Tokens
from qa_models.data.cuts import Cut, count_cuts, cut_note
from qa_models.data.questions import Question
from qa_models.model import Model

_OPTIONS = {"max_question": "--max-question", "max_answer": "--max-answer"}


class Cautions:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._cuts: dict[str, Cut] = {}
        self._language: list[str] = []
        self._questions = self._answers = 0
        self._doubted = 0  # questions whose best span scores below "no answer"

    def add(self, questions: list[Question], tokens: Tokens) -> None:
        self._questions += len(questions)
        self._answers += int((tokens.answers[:, 0] != NO_ANSWER).sum())
        self._language = self._language or languages.model_notes(questions, [self._model.source])
        for cut in count_cuts(tokens, self._model.config):
            if old := self._cuts.get(cut.setting):
                cut = cut._replace(over=old.over + cut.over, longest=max(old.longest, cut.longest))
            self._cuts[cut.setting] = cut

    def add_answer(self, best: Prediction) -> None:
        self._doubted += best.score < 0

    def notes(self, place: str) -> list[str]:
        model, notes = self._model, []
        unit = "words" if model.reads_words else "tokens"
        for setting, cut in self._cuts.items():
            total = self._questions if setting == "max_question" else self._answers
            notes.append(cut_note(cut._replace(total=total), place, unit, _OPTIONS.get(setting)))
        notes += [f"{place}: {note}" for note in self._language]
        if self._doubted and model.source and model.threshold is None:
            notes.append(
                f"{place}: the model would rather give no answer to {self._doubted:,} of "
                f"{self._questions:,} questions. If it was trained on unanswerable ones, as in "
                "SQuAD v2.0, allow that with --abstain (in Python, abstain=True)."
            )
        return notes
