"""Warnings about truncation and language, counted over all chunks of questions."""

from qa_models.data.batching.corpus import NO_ANSWER, Corpus
from qa_models.data.batching.truncation import Truncation, count_truncations, truncation_note
from qa_models.data.examples.questions import Question
from qa_models.inference.model import Model
from qa_models.scoring import languages

_OPTIONS = {"max_question": "--max-question", "max_answer": "--max-answer"}
MAX_NAMED_QUESTIONS = 10


class AnswerWarnings:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._truncations: dict[str, Truncation] = {}
        self._too_long: list[str] = []  # a note for each question that the reader cannot hold
        self._language: list[str] = []
        self._questions = self._answers = 0

    def add(self, questions: list[Question], corpus: Corpus) -> None:
        model, tokens = self._model, corpus.tokens
        too_long = model.cut_questions(corpus, questions)
        self._too_long += too_long
        self._questions += len(questions)
        self._answers += int((tokens.answers[:, 0] != NO_ANSWER).sum())
        self._language = self._language or languages.model_notes(questions, [self._model.source])
        for truncation in count_truncations(tokens, model.limits):
            if truncation.setting == "max_question" and too_long:
                continue
            if truncation.setting == "max_answer" and model.gives_long_answers:
                continue
            if old := self._truncations.get(truncation.setting):
                truncation = truncation._replace(
                    over=old.over + truncation.over, longest=max(old.longest, truncation.longest)
                )
            self._truncations[truncation.setting] = truncation

    def notes(self, place: str) -> list[str]:
        model, notes = self._model, []
        unit = "words" if model.reads_words else "tokens"
        for setting, truncation in self._truncations.items():
            total = self._questions if setting == "max_question" else self._answers
            notes.append(
                truncation_note(
                    truncation._replace(total=total), place, unit, _OPTIONS.get(setting)
                )
            )
        notes += [f"{place}: {note}" for note in self._too_long[:MAX_NAMED_QUESTIONS]]
        if more := len(self._too_long[MAX_NAMED_QUESTIONS:]):
            notes.append(f"{place}: {more:,} more questions are too long to be read whole.")
        notes += [f"{place}: {note}" for note in self._language]
        return notes
