"""The interface for answering with a loaded model, whether torch runs it or ONNX Runtime."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, overload

from qa_models.data.batching.corpus import Corpus
from qa_models.data.batching.truncation import QuestionCutWarning, long_question_notes
from qa_models.data.examples.chunks import chunks
from qa_models.data.examples.questions import Question, one_question
from qa_models.data.formats.in_memory import Rows, asked_questions
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.subwords import SubwordTokenizer
from qa_models.dataset.provenance import Provenance
from qa_models.errors import InputError
from qa_models.inference.answers import Prediction, above_threshold, best_answers
from qa_models.inference.engine import Engine
from qa_models.inference.passages import PassageAnswer, passage_questions, ranked_across
from qa_models.lengths import SPARE_POSITIONS, question_capacity
from qa_models.settings import MAX_TOKENS, WindowConfig

if TYPE_CHECKING:
    from qa_models.reader import Reader
MAX_TOP_K = 10_000


@dataclass(frozen=True)
class Model(ABC):
    """A reader with its vocabulary, length limits and no-answer threshold."""

    config: WindowConfig
    reader: "Reader | Engine"
    vocabulary: Lexicon | SubwordTokenizer
    threshold: float | None = None  # it gives no answer whose score is lower
    source: str = ""  # the name or folder of a model that transformers has trained
    provenance: Provenance = field(default=Provenance(), kw_only=True, repr=False)
    given: frozenset[str] = frozenset()  # the limits that the caller set, which hold strictly

    @property
    @abstractmethod
    def positions(self) -> int:
        """How many tokens its encoder can read at once; 0 if there is no limit."""

    def on_device(self, device: str) -> "Model":
        """An export runs on the CPU only."""
        if device not in ("auto", "cpu"):
            raise InputError(f"--device {device}: an ONNX export runs on the CPU.")
        return self

    @property
    def reads_words(self) -> bool:
        return isinstance(self.vocabulary, Lexicon)

    @property
    def limits(self) -> WindowConfig:
        """The config for answering: a question is read whole, as far as the reader can."""
        if "max_question" in self.given:
            return self.config
        return self.config.for_new_questions(self.positions)

    @property
    def gives_long_answers(self) -> bool:
        """Whether `max_answer` is only a guess, since qatune has not seen the training data."""
        return bool(self.source) and "max_answer" not in self.given

    def best_answers(
        self, corpus: Corpus, questions: Sequence[Question], count: int
    ) -> Iterator[tuple[int, list[Prediction]]]:
        """Each question's number and up to `count` answers, before any threshold."""
        limits, long_answers = self.limits, self.gives_long_answers
        return best_answers(self.reader, limits, corpus, questions, count, long_answers)

    def cut_questions(self, corpus: Corpus, questions: Sequence[Question]) -> list[str]:
        """A note for each question that is longer than the reader can hold."""
        limit, unit = self.limits.max_question, "words" if self.reads_words else "tokens"
        if limit < question_capacity(self.positions):  # the user's own limit
            return []
        return long_question_notes(questions, corpus.tokens, limit, unit)

    @overload
    def answer(self, question: str, context: str) -> Prediction: ...
    @overload
    def answer(self, question: str, context: str, *, top_k: int) -> list[Prediction]: ...
    @overload
    def answer(
        self, question: str, context: list[str] | tuple[str, ...], *, top_k: int | None = None
    ) -> list[PassageAnswer]: ...
    def answer(self, question: str, context: Any, *, top_k: int | None = None) -> Any:
        """The best span of `context`, or an empty one if the model finds no answer there.

        With `top_k`, a list of up to so many distinct answers, best first. Given several passages,
        a list that is ranked across them: each passage's best answer, or the `top_k` best of all.
        """
        if isinstance(context, str):
            return self.answer_all([one_question(question, context)], top_k=top_k)[0]
        asked = passage_questions(question, context)
        found = list(self._ranked(asked.values(), answer_count(top_k)))
        return above_threshold(ranked_across(asked, found, top_k), self.threshold)

    @overload
    def answer_all(
        self, questions: Rows, *, top_k: None = None, columns: Mapping[str, str] | None = None
    ) -> list[Prediction]: ...
    @overload
    def answer_all(
        self, questions: Rows, *, top_k: int, columns: Mapping[str, str] | None = None
    ) -> list[list[Prediction]]: ...
    def answer_all(
        self, questions: Rows, *, top_k: int | None = None, columns: Mapping[str, str] | None = None
    ) -> Any:
        """A result for each row of a list of dicts, a DataFrame or a `datasets` set, in order."""
        found = self._ranked(asked_questions(questions, columns), answer_count(top_k))
        kept = (above_threshold(ranked, self.threshold) for ranked in found)
        return [ranked if top_k else ranked[0] for ranked in kept]

    def _ranked(self, questions: Iterable[Question], count: int) -> Iterator[list[Prediction]]:
        for chunk in chunks(questions):
            corpus = Corpus.of(chunk, self.vocabulary)
            for note in self.cut_questions(corpus, chunk):
                warnings.warn(note, QuestionCutWarning, stacklevel=2)
            found = dict(self.best_answers(corpus, chunk, count))
            yield from (found[index] for index in range(len(chunk)))

    def with_abstention(self) -> Self:
        """A copy that gives no answer where "no answer" scores above the best span."""
        if self.threshold is not None:
            return self
        if self.reads_words:
            raise InputError(
                "--abstain: this reader has no threshold for giving no answer. It learns one if "
                "its training and validation data have unanswerable questions."
            )
        return replace(self, threshold=0.0)

    def with_limits(
        self, max_question: int | None, max_answer: int | None, stride: int | None = None
    ) -> Self:
        """The model with other limits, in its own tokens. None keeps a limit as it is."""
        given = {"max_question": max_question, "max_answer": max_answer, "stride": stride}
        limits = {name: value for name, value in given.items() if value is not None}
        for name, value in limits.items():
            if value < 1:
                raise InputError(f"--{name.replace('_', '-')} must be at least 1, not {value}.")
            if value > MAX_TOKENS:
                raise InputError(f"--{name.replace('_', '-')} is over the limit of {MAX_TOKENS:,}.")
        beside_window = self.positions - SPARE_POSITIONS - self.config.window
        longest = max(question_capacity(self.positions), beside_window)
        if self.positions and (max_question or 0) > longest:
            raise InputError(
                f"--max-question may be at most {longest} for this model, which reads "
                f"{self.positions} tokens at once and needs some of them for the context."
            )
        config = self.config.model_copy(update=limits)
        if config.window_step > config.window:
            raise InputError(
                f"--stride may be at most {config.window}, this model's window, or text is skipped."
            )
        return replace(self, config=config, given=self.given | frozenset(limits))


def answer_count(top_k: Any) -> int:
    """Validate `top_k`, and return the number of answers that it asks for."""
    if top_k is None:
        return 1
    if isinstance(top_k, bool) or not isinstance(top_k, Integral) or int(top_k) < 1:
        raise InputError(f"--top-k (top_k) must be a whole number from 1 up, not {top_k!r:.40}.")
    if int(top_k) > MAX_TOP_K:
        raise InputError(f"--top-k (top_k) is over the limit of {MAX_TOP_K:,}.")
    return int(top_k)
