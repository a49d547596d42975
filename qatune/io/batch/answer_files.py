"""Write the output files of `predict`, in chunks."""

import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

from qa_models.data.examples.questions import Question
from qa_models.data.formats import writers
from qa_models.data.formats.checksum import with_checksum
from qa_models.data.formats.own_files import ANSWER_COLUMNS, RANKED_ANSWER_COLUMNS
from qa_models.inference.answers import Prediction

Answers = Iterable[tuple[Question, list[Prediction]]]
_MAX_CHUNK_ROWS, _MAX_CHUNK_CHARACTERS = 10_000, 8_000_000
_TYPES = dict.fromkeys(["probability", "score"], "double")
_TYPES |= dict.fromkeys(["answer_start", "start", "end", "rank"], "int64")


def prediction_dict(found: Prediction) -> dict[str, Any]:
    """A prediction as the dict that users get."""
    return {key: value for key, value in vars(found).items() if key != "loss"}


def entries(answers: Answers, ranked: bool) -> Iterator[tuple[str, Any]]:
    """Each id with its answer, or with the list of its `ranked` answers."""
    for question, found in answers:
        yield question.id, [*map(prediction_dict, found)] if ranked else found[0].answer


def write_answers(stream: IO[bytes], answers: Answers, ending: str, ranked: bool) -> None:
    """Write CSV, Parquet, JSON Lines or JSON, as the file's `ending` says."""
    header = RANKED_ANSWER_COLUMNS if ranked else ANSWER_COLUMNS
    if ending == ".csv":
        for number, rows in enumerate(_row_chunks(answers)):
            content = writers.csv_file(header, rows)
            stream.write(content.partition(b"\n")[2] if number else content)
    elif ending == ".parquet":
        writers.write_parquet(
            stream, {n: _TYPES.get(n, "string") for n in header}, _row_chunks(answers)
        )
    elif ending in (".jsonl", ".ndjson"):
        lines = (
            json.dumps({n: row[n] for n in header}) for rows in _row_chunks(answers) for row in rows
        )
        pieces = ((f"\n{line}" if number else line).encode() for number, line in enumerate(lines))
        stream.writelines(with_checksum(pieces, "predict"))
    else:
        stream.writelines(with_checksum(_json_pieces(answers, ranked), "predict"))


def _json_pieces(answers: Answers, ranked: bool) -> Iterator[bytes]:
    yield b"{"
    for number, (name, entry) in enumerate(entries(answers, ranked)):
        yield f"{',' if number else ''}\n{json.dumps(name)}: {json.dumps(entry)}".encode()
    yield b"\n}"


def _row_chunks(answers: Answers) -> Iterator[list[dict[str, Any]]]:
    rows, text = list[dict[str, Any]](), 0
    for question, ranked in answers:
        for rank, found in enumerate(ranked, 1):
            rows.append(_row(question, found, rank))
            text += len(question.context)
            if len(rows) >= _MAX_CHUNK_ROWS or text >= _MAX_CHUNK_CHARACTERS:
                yield rows
                rows, text = [], 0
    if rows:
        yield rows


def _row(question: Question, found: Prediction, rank: int) -> dict[str, Any]:
    """One row of a table. If the model abstains, the score is that of the best rejected span."""
    span = {"probability": round(found.probability, 4), "answer_start": found.start}
    span |= {"start": found.start, "end": found.end}
    return (
        {"id": question.id, "question": question.question, "context": question.context}
        | {"answer": found.answer, "score": round(found.score, 4), "rank": rank}
        | (span if found.answer else dict.fromkeys(span))
    )
