"""The settings that the training data decides, wherever a spec leaves them out."""

import numpy as np
from pydantic import Field, PositiveInt

from cluster.spec.origins import saved_settings
from qa_models.data.cuts import needed_max_answer
from qa_models.data.prepared import PreparedData
from qa_models.reader import ReaderConfig
from qa_models.settings import Settings
from search_spaces.space import Config
from trainables.config import LENGTHS, TrialConfig

FROM_THE_DATA = ("model.max_answer", "train.windows_per_question")
# In a context of more words than this, a window that falls anywhere mostly misses the answer.
_LONG_DOCUMENT = 800


class Needs(Settings):
    """What some training data needs. `Needs()` changes no default."""

    # In the tokens of each saved model or encoder that a trial may start from; under "", in words.
    max_answer: dict[str, PositiveInt] = Field(default_factory=dict)
    windows_per_question: PositiveInt = 1
    epochs: PositiveInt | None = None  # for a spec that gives no length in any unit

    @classmethod
    def of(cls, data: PreparedData) -> "Needs":
        answers = {
            start: needed_max_answer(PreparedData(data.folder, start).train.tokens)
            for start in ("", *data.summary["starts"])
        }
        if not has_long_documents(data):
            return cls(max_answer=answers)
        # One epoch reads so little of each document that it ends before a reader has learned much.
        return cls(max_answer=answers, windows_per_question=2, epochs=3)

    def complete(self, given: Config) -> Config:
        """`given` with the settings that it lacks."""
        config = TrialConfig.from_flat(given)
        longest = self.longest_answer(config.model, config.start, config.train.init_from)
        return {"model.max_answer": longest} | self.lengths(given) | given

    def lengths(self, given: Config) -> Config:
        """What the data decides under `train`. It is `given` that may override it."""
        found = {"train.windows_per_question": self.windows_per_question}
        if self.epochs and not any(f"train.{key}" in given for key in LENGTHS):
            found["train.epochs"] = self.epochs
        return found

    def longest_answer(self, model: ReaderConfig, start: str, saved: str | None) -> int:
        """Never less than the reader's default, or than the saved model's that it starts from."""
        least = (saved_settings(saved) if saved else {}).get("max_answer", model.max_answer)
        return max(least, self.max_answer.get(start, 0))


def has_long_documents(data: PreparedData) -> bool:
    return bool(np.median(data.train.tokens.contexts[:, 1]) > _LONG_DOCUMENT)
