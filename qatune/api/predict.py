"""Answering a file or a table of questions."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cluster.logs import get_logger, notes_to
from qa_models.data.batching.corpus import Corpus
from qa_models.data.batching.truncation import QuestionCutWarning
from qa_models.data.examples.questions import one_question
from qa_models.inference.answers import Prediction
from qa_models.inference.model import Model
from qa_models.inference.passages import PassageAnswer
from qatune.api.load_model import load_model
from qatune.io.batch.answer_files import entries
from qatune.io.batch.answer_warnings import AnswerWarnings
from qatune.io.batch.runner import Job, new_job
from qatune.io.data_source import Data, data_name
from qatune.io.outputs import kinds
from qatune.io.outputs.targets import output_file
from trainables.storage import Location

logger = get_logger(__name__)


def predict(
    model: Location | Model,
    data: Data,
    out: str | Path | None = None,
    *,
    trust_code: bool = False,
    columns: Mapping[str, str] | None = None,
    abstain: bool = False,
    always_answer: bool = False,
    max_question: int | None = None,
    max_answer: int | None = None,
    stride: int | None = None,
    top_k: int | None = None,
    warn: Callable[[str], None] = warnings.warn,
    overwrite: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Answer every question of `data`. Returns `{id: answer}`, and writes it to `out` if given.

    `data` is a file, a list of dicts, a DataFrame or a `datasets` set. With `top_k`, each id has a
    list of dicts, best first. An `out` that ends in `.csv`, `.jsonl` or `.parquet` is a table, with
    each answer beside its question. If a call with an `out` is interrupted, the next goes on from
    there. `overwrite` lets it replace a file that is not an earlier output of `predict`. `warn` is
    called with each warning. The other options are those of `load_model`.
    """
    options: dict[str, Any] = {"trust_code": trust_code, "abstain": abstain, "stride": stride}
    options |= {"max_question": max_question, "max_answer": max_answer}
    options |= {"always_answer": always_answer, "device": device}
    with (
        notes_to(warn, exclusive=True),
        answered(model, data, out, columns, top_k, overwrite, **options) as job,
    ):
        return dict(entries(job, top_k is not None))


@contextmanager
def answered(
    model: Location | Model,
    data: Data,
    out: str | Path | None,
    columns: Mapping[str, str] | None,
    top_k: int | None,
    overwrite: bool = False,
    **options: Any,
) -> Iterator[Job]:
    """As `predict`, but yields a job whose answers stay on disk, to be iterated over."""
    target = None if out is None else output_file(out, kinds.ANSWERS, [model, data], overwrite)
    with new_job(load_model(model, **options), top_k) as job:
        job.read(data, columns)
        if target:
            job.answer_into(target, data_name(data))
        else:
            job.answer(data_name(data))
        yield job


def answer_one(model: Model, question: str, context: str, top_k: int | None) -> list[Prediction]:
    """As `model.answer`, with the progress and the warnings of `predict`."""
    with new_job(model, top_k) as job:
        job.questions.add(one_question(question, context))
        job.answer("--question")
        ((_, found),) = job
        return found


def answer_across(
    model: Model, question: str, passages: list[str], top_k: int | None
) -> list[PassageAnswer]:
    """As `model.answer` on several passages, with the warnings of `predict`."""
    with warnings.catch_warnings(action="ignore", category=QuestionCutWarning):
        found = model.answer(question, passages, top_k=top_k)
    # It is one question, so it is counted once: on the passage that holds its best answer.
    asked, answer_warnings = [one_question(question, found[0].context)], AnswerWarnings(model)
    answer_warnings.add(asked, Corpus.of(asked, model.vocabulary))
    for note in answer_warnings.notes("--question"):
        logger.warning(note)
    return found
