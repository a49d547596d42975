"""Defaults that are derived from the training data, for settings that a spec leaves out."""

import numpy as np
from pydantic import Field, PositiveInt

from cluster.spec.model_sources import saved_settings
from qa_models.data.batching.truncation import needed_max_answer, needed_max_question
from qa_models.dataset.prepared import PreparedData
from qa_models.reader import ReaderConfig
from qa_models.readers import encoders
from qa_models.settings import Settings
from search_spaces.space import Config
from trainables.state.config import LENGTHS, TrialConfig

FROM_THE_DATA = ("model.max_answer", "model.max_question", "train.windows_per_question")
# In words. In a longer context, a randomly placed window usually misses the answer.
_LONG_DOCUMENT = 800


class DataDefaults(Settings):
    """The length limits and training length that a data set needs. Empty, it changes nothing."""

    # By base model, in its tokens. The key "" is for training from scratch, in words.
    max_answer: dict[str, PositiveInt] = Field(default_factory=dict)
    max_question: dict[str, PositiveInt] = Field(default_factory=dict)
    windows_per_question: PositiveInt = 1
    epochs: PositiveInt | None = None  # for a spec that gives no length in any unit

    @classmethod
    def of(cls, data: PreparedData) -> "DataDefaults":
        answers, questions = {}, {}
        for start in ("", *data.summary["starts"]):
            each = PreparedData(data.folder, start)
            answers[start] = needed_max_answer(each.train.tokens)
            positions, parts = start_positions(each), (each.train, each.validation)
            questions[start] = max(needed_max_question(part.tokens, positions) for part in parts)
        if not has_long_documents(data):
            return cls(max_answer=answers, max_question=questions)
        # One epoch reads so little of each document that it ends before a reader has learned much.
        return cls(max_answer=answers, max_question=questions, windows_per_question=2, epochs=3)

    def complete(self, given: Config) -> Config:
        """`given`, with these defaults for the settings that it lacks."""
        config = TrialConfig.from_flat(given)
        limits = self.limits(config.model, config.start, config.train.init_from)
        return {f"model.{key}": n for key, n in limits.items()} | self.lengths(given) | given

    def lengths(self, given: Config) -> Config:
        """The defaults under `train`. `epochs` is left out if `given` has a length in any unit."""
        found = {"train.windows_per_question": self.windows_per_question}
        if self.epochs and not any(f"train.{key}" in given for key in LENGTHS):
            found["train.epochs"] = self.epochs
        return found

    def limits(self, model: ReaderConfig, start: str, saved: str | None) -> dict[str, int]:
        """`max_answer` and `max_question`, never below the reader's or the saved model's own."""
        before = saved_settings(saved) if saved else {}
        return {
            key: max(before.get(key, getattr(model, key)), getattr(self, key).get(start, 0))
            for key in ("max_answer", "max_question")
        }


def start_positions(data: PreparedData) -> int:
    """The base model's maximum sequence length in tokens, or 0 if there is no limit."""
    if data.base_model_folder is None or data.train.table is not None:
        return 0
    return encoders.positions(encoders.read_settings(data.base_model_folder))


def has_long_documents(data: PreparedData) -> bool:
    return bool(np.median(data.train.tokens.contexts[:, 1]) > _LONG_DOCUMENT)
