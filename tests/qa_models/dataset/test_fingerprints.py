"""A stored run knows its data again, although its rows have come to mean something else."""

import json
import zipfile

import pytest

from cluster.run.upgrade.fingerprints import format1_fingerprint
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare

CONTEXT = "Osk lies north. It moved in 1964."
ROWS = [
    {"id": f"00{n}", "question": f"Q{n}?", "context": CONTEXT, "answer": text, "answer_start": at}
    for n, (text, at) in enumerate(
        [("Osk", 0), ("", None), ("N/A", None), (None, None), ("-", None)]
    )
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SHEET = "".join(
    ",".join("" if cell is None else str(cell) for cell in row) + "\n"
    for row in (ROWS[0], *(row.values() for row in ROWS))
)


@pytest.mark.parametrize(
    ("source", "released"),
    [
        ("folder", "8831d50ebc4bd23d"),
        ("all.zip#a.jsonl", "7006f3a1b9881635"),
        ("all.zip#a.csv", "25dd7b25df227e6c"),
    ],
)
def test_a_fingerprint_is_as_released(tmp_path, source, released):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/train.csv").write_text(SHEET)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.jsonl", LINES)
        archive.writestr("a.csv", SHEET)
    assert format1_fingerprint(str(tmp_path / source), "train").startswith(released)


def test_the_cache_sees_a_change_in_a_zip(tmp_path):
    source, found = f"{tmp_path}/all.zip#a.json", []
    for second in ("north", "1964"):
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            archive.writestr("a.json", json.dumps([ROWS[0] | {"answer 2": second}]))
        (question,) = prepare(
            DataConfig(train="synthetic:a:9", validation=source)
        ).validation_questions
        found.append(question.answers[1].text)
    assert found == ["north", "1964"]
