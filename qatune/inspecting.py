"""`data`: what a data file holds, and a clean copy of it."""

from pathlib import Path
from typing import Any

from qa_models.data import inspecting, layouts, sources
from qa_models.data.repairing import repair
from qa_models.data.vectors import find_vectors, read_vectors
from qatune.outputs import output_file, write_output


def inspect_data(
    data: str | Path, out: str | Path | None = None, vectors: str | Path | None = None
) -> dict[str, Any]:
    """Counts, lengths, repairs, vector coverage and the chance-level loss.

    `out` gets the questions as Hugging Face rows with their offsets repaired. Those whose answer
    is not in their context are left out, since that layout would make them unanswerable.
    """
    target = output_file(out, data)
    questions = sources.read_questions(str(data), "train")
    repairs = repair(questions)
    found = (
        read_vectors(*find_vectors(sources.anchor(str(vectors), Path.cwd()))) if vectors else None
    )
    figures = inspecting.describe(questions, repairs, found)
    if target:
        mended = {question.id: question for question in repairs.usable}
        kept = [mended.get(q.id, q) for q in questions if q.id in mended or not q.answers]
        write_output(target, "".join(map(layouts.to_line, kept)))
        figures["written"] = len(kept)
    return figures | {"notes": repairs.notes(str(data))}
