"""Warnings about truncation and validation cost, from a spec's windows and length limits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cluster.spec.data_defaults import has_long_documents, start_positions
from cluster.spec.model_sources import possible
from cluster.spec.spec import Spec
from qa_models.data.batching.corpus import Corpus, Tokens, tokenise_words
from qa_models.data.batching.truncation import LengthLimits, count_truncations, truncation_note
from qa_models.data.examples.questions import Question
from qa_models.data.tokenization.windows import window_counts
from qa_models.dataset.prepared import PreparedData
from qa_models.reader import WORDS, ReaderConfig
from qa_models.readers.registry import config_class

# Training on a window takes about as long as validating on this many.
_READS_PER_EXAMPLE = 3
_LIMITS = ("window", "stride", "max_answer", "max_question")


def readers_by_start(spec: Spec) -> dict[str, list[ReaderConfig]]:
    """Reader configs with each combination of length limits, by base model ("" for none).

    They are not validated, and only their limits and tokenizer are meaningful.
    """
    keys = ("model.name", "model.encoder", "train.init_from", *(f"model.{k}" for k in _LIMITS))
    found = defaultdict(list)
    for name, encoder, saved, *limits in possible(spec.space, spec.listed(), *keys):
        pairs = zip(("encoder", *_LIMITS), (encoder, *limits), strict=True)
        given = {key: value for key, value in pairs if value is not None}
        model = config_class(name).model_construct(**given)
        start = saved or ("" if model.tokenizer == WORDS else model.tokenizer)
        if spec.needs:
            model = model.model_copy(update=spec.needs.limits(model, start, saved) | given)
        found[start].append(model)
    return dict(sorted(found.items()))


def length_notes(
    spec: Spec, data: PreparedData, test: list[Question], rungs: list[int]
) -> list[str]:
    return [*_truncation_notes(spec, data, test), *_validation_notes(spec, data, rungs)]


def _truncation_notes(spec: Spec, data: PreparedData, test: list[Question]) -> Iterator[str]:
    """A warning for each tokenizer and limit that truncates, at its lowest searched value."""
    for start, models in readers_by_start(spec).items():
        lowest = LengthLimits(
            window=min(model.window for model in models),
            max_answer=min(model.max_answer for model in models),
            max_question=min(model.max_question for model in models),
        )
        unit = "words" if models[0].tokenizer == WORDS else f"tokens of {models[0].tokenizer}"
        by_setting = defaultdict(list)
        prepared = PreparedData(data.folder, start)
        positions = start_positions(prepared)
        whole = min(model.for_new_questions(positions).max_question for model in models)
        for role, tokens in _tokens(prepared, test).items():
            limits = replace(lowest, max_question=whole) if role == "test" else lowest
            for cut in count_truncations(tokens, limits):
                by_setting[cut.setting].append((f"data.{role}", cut))
        for (place, first), *others in by_setting.values():
            longest = max([first.longest, *(cut.longest for _, cut in others)])
            note = truncation_note(
                first._replace(longest=longest), place, unit, positions=positions
            )
            more = " and ".join(f"{cut.over:,} of {cut.total:,} in {at}" for at, cut in others)
            yield f"{note} The same holds for {more}." if more else note


def _tokens(data: PreparedData, test: list[Question]) -> dict[str, Tokens]:
    found = {"train": data.train.tokens, "validation": data.validation.tokens}
    if test and data.train.table:
        found["test"] = tokenise_words(test, data.word_tokenizer)[0]
    elif test:
        found["test"] = Corpus.of(test, data.vocabulary()).tokens
    return found


def validation_windows(spec: Spec, data: PreparedData) -> int:
    """How many windows one validation reads, at most."""
    counts = []
    for start, models in readers_by_start(spec).items():
        lengths = PreparedData(data.folder, start).validation.tokens.contexts[:, 1]
        counts += [int(window_counts(lengths, m.window, m.window_step).sum()) for m in models]
    return max(counts)


def _validation_notes(spec: Spec, data: PreparedData, rungs: list[int]) -> Iterator[str]:
    windows = validation_windows(spec, data) if has_long_documents(data) else 0
    if windows * len(rungs) > _READS_PER_EXAMPLE * rungs[-1]:
        yield (
            f"data.validation: a trial reads its {windows:,} windows at every rung, and trains on "
            f"only {rungs[-1]:,}, so validating may take longer than training. A lower "
            "data.validation_limit or a longer model.stride saves time. `check --smoke` shows it."
        )
