"""`data`: what a data file holds, and a clean copy of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qa_models.data import inspecting, languages, sources, writing
from qa_models.data.corpus import tokenise_words
from qa_models.data.cuts import Limits, cut_notes
from qa_models.data.repairing import repair
from qa_models.data.vectors import find_vectors, read_vectors
from qatune.outputs import output_file, write_output
from qatune.reading import read_data


def inspect_data(
    data: str | Path,
    out: str | Path | None = None,
    vectors: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    language: str | None = None,
) -> dict[str, Any]:
    """Counts, lengths, repairs, vector coverage and the chance-level loss.

    `out` gets the questions with their offsets repaired: as CSV or Parquet by those endings, and
    else as JSON Lines. Those whose answer is not in their context are left out.
    """
    target = output_file(out, data)
    reading = read_data(data, "train", columns, language)
    questions = reading.questions
    repairs = repair(questions)
    found = (
        read_vectors(*find_vectors(sources.anchor(str(vectors), Path.cwd()))) if vectors else None
    )
    tokens, spellings = tokenise_words(questions)
    figures = inspecting.describe(repairs, tokens, spellings, found)
    if target:
        mended = {question.id: question for question in repairs.usable}
        kept = [mended.get(q.id, q) for q in questions if q.id in mended or not q.answers]
        write_output(target, writing.questions_file(kept, target.suffix))
        figures["written"] = len(kept)
    remarks = reading.notes + languages.spacing_notes(questions)
    if len(repairs.unlabelled) == len(questions) and reading.names:
        remarks.append(f"no answers were found. {sources.naming_answers(reading)}")
    notes = repairs.notes(str(data)) + [f"{data}: {remark}" for remark in remarks]
    return figures | {"notes": notes + cut_notes(tokens, Limits.fitted(tokens), str(data))}
