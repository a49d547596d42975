"""`data`: what a data file holds, and a clean copy of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qa_models.data.batching.corpus import tokenise_words
from qa_models.data.batching.truncation import LengthLimits, truncation_notes
from qa_models.data.examples.questions import Question
from qa_models.data.examples.repairs import repair
from qa_models.data.formats import writers
from qa_models.data.formats.checksum import with_checksum
from qa_models.data.tokenization.vectors import find_vectors, read_vectors
from qa_models.dataset import sources, statistics
from qa_models.scoring.metrics import rule_of
from qatune.io.data_source import read_data
from qatune.io.outputs import kinds
from qatune.io.outputs.targets import OutputFile, output_file


def inspect_data(
    data: str | Path,
    out: str | Path | None = None,
    vectors: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    language: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Counts, lengths, repairs, vector coverage, the chance-level loss and the scoring rule.

    `out` gets the questions with their offsets repaired: as CSV or Parquet by those endings, and
    else as JSON Lines. Those whose answer is not in their context are left out.
    `overwrite` lets it replace a file that is not an earlier such copy.
    """
    target = None if out is None else output_file(out, kinds.CLEAN_COPY, [data, vectors], overwrite)
    parsed = read_data(data, "train", columns, language)
    questions = parsed.questions
    repairs = repair(questions)
    found = (
        read_vectors(*find_vectors(sources.absolute_source(str(vectors), Path.cwd())))
        if vectors
        else None
    )
    tokens, spellings = tokenise_words(questions)
    figures = statistics.describe(repairs, tokens, spellings, found) | {"rule": rule_of(questions)}
    if target:
        repaired = {question.id: question for question in repairs.usable}
        kept = [repaired.get(q.id, q) for q in questions if q.id in repaired or not q.answers]
        _write(kept, target)
        figures["written"] = len(kept)
    remarks = list(parsed.notes)
    if len(repairs.unlabelled) == len(questions) and parsed.names:
        remarks.append(f"no answers were found. {sources.answer_column_hint(parsed)}")
    notes = repairs.notes(str(data)) + [f"{data}: {remark}" for remark in remarks]
    return figures | {
        "notes": notes + truncation_notes(tokens, LengthLimits.fitted(tokens), str(data))
    }


def _write(questions: list[Question], target: OutputFile) -> None:
    ending = target.path.suffix.lower()
    content = writers.questions_file(questions, ending)
    if content and ending not in (".csv", ".parquet") and not target.is_stream:
        content = b"".join(with_checksum([content.removesuffix(b"\n")], "data"))
    target.write(content)
