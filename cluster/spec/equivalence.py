"""Detect configs that are the same training on some data, so that a search runs only one.

Each setting is mapped to a canonical value, and configs that then agree give the same weights and
validation scores. The rules are in each reader's config, in `train_equivalents`, and here for the
length limits.
"""

from typing import Any, NamedTuple

from cluster.spec.data_defaults import start_positions
from cluster.spec.settings import Resources
from qa_models.dataset.prepared import PreparedData
from qa_models.lengths import SPARE_POSITIONS
from qa_models.reader import WORDS, ReaderConfig
from qa_models.readers.registry import READERS
from qa_models.settings import Equivalent
from trainables.state.config import TrialConfig
from trainables.training.equivalents import train_equivalents


class _Longest(NamedTuple):
    """The longest training or validation texts in one reader's tokens, and the reader's limit."""

    context: int
    validation_context: int
    question: int
    positions: int  # 0 if there is no limit


class Equivalence:
    """Compares configs for one data set and one kind of device."""

    def __init__(self, data: PreparedData, resources: Resources) -> None:
        self._data, self._on_gpu = data, resources.slot.gpus > 0
        self._longest: dict[str, _Longest] = {}

    def identity(self, config: TrialConfig) -> tuple[tuple[str, Any], ...]:
        """Every setting with its canonical value."""
        canonical = {key: each.value for key, each in self.equivalents(config).items()}
        return tuple((config.flat() | canonical).items())

    def equivalents(self, config: TrialConfig) -> dict[str, Equivalent]:
        """By dotted key, the settings to which a rule applies."""
        model, train, data = config.model, config.train, self._data
        of_model = dict.fromkeys(model.unused(), Equivalent(None, "the reader does not use it"))
        if model.name in READERS:  # a user's reader may read any setting, for any purpose
            of_model = {key: Equivalent(None, reason) for key, reason in model.unused().items()}
            of_model |= model.equivalents(config.start)
            of_model |= _length_equivalents(model, self._longest_for(config.start))
        steps = train.steps_for(train.total_examples(len(data.train)))
        of_train = train_equivalents(config, steps, data.summary["vector_width"], self._on_gpu)
        sections = {"model": of_model, "train": of_train}
        return {f"{name}.{key}": part[key] for name, part in sections.items() for key in part}

    def _longest_for(self, start: str) -> _Longest:
        if start not in self._longest:
            data = PreparedData(self._data.folder, start) if start else self._data
            parts = data.train.tokens, data.validation.tokens
            contexts = [int(part.contexts[:, 1].max()) for part in parts]
            question = max(int(part.questions[:, 1].max()) for part in parts)
            positions = start_positions(data)
            self._longest[start] = _Longest(max(contexts), contexts[1], question, positions)
        return self._longest[start]


def _length_equivalents(model: ReaderConfig, longest: _Longest) -> dict[str, Equivalent]:
    """Limits that no text reaches. Only validation reads `stride` and `max_answer`."""
    unit = "words" if model.tokenizer == WORDS else "tokens"
    found = {"stride": Equivalent(model.window_step, "the default is half a window")}
    if model.max_question >= longest.question:
        reason = f"no question is longer than {longest.question:,} {unit}"
        found["max_question"] = Equivalent(longest.question, reason)
    if model.max_answer >= longest.validation_context:
        reason = f"no validation context is longer than {longest.validation_context:,} {unit}"
        found["max_answer"] = Equivalent(longest.validation_context, reason)

    # Beside a long question, an encoder shortens the window and scales the stride to match.
    room = longest.positions - SPARE_POSITIONS - min(model.max_question, longest.question)
    if longest.positions and min(model.window, longest.context) > room:
        return found
    if model.window >= longest.context:
        reason = f"no context is longer than {longest.context:,} {unit}"
        found["window"] = Equivalent(longest.context, reason)
    overhang = max(0, longest.validation_context - model.window)
    if model.window_step >= overhang:
        windows = "two windows" if overhang else "one window"
        found["stride"] = Equivalent(overhang, f"every validation context fits in {windows}")
    return found
