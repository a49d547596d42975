"""Reading under a cap on memory, as `ulimit -v` sets one."""

import gzip
import json
import subprocess
import sys
import zipfile

import pytest

from qa_models import InputError
from qa_models.data.files import local
from qa_models.dataset import fingerprints
from qa_models.dataset.sources import read_questions

ROW = json.dumps({"question": "When?", "context": "In 1851.", "answers": ["1851"]})
CAPPED = """
import resource, sys
import psutil
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.errors import InputError

cap = psutil.Process().memory_info().vms + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        print(len(prepare(DataConfig(train=path, validation="synthetic:v:5")).train))
    except InputError as error:
        print(error)
"""


@pytest.mark.slow
def test_small_files_are_read_and_huge_ones_refused_in_200_mb(tmp_path):
    (tmp_path / "small.json").write_text(f"[{ROW}]")
    (tmp_path / "small.json.gz").write_bytes(gzip.compress(f"[{ROW}]".encode()))
    (tmp_path / "small.jsonl").write_text(ROW)
    (tmp_path / "small.csv").write_text("question,context,answer\nWhen?,In 1851.,1851\n")
    with zipfile.ZipFile(tmp_path / "small.zip", "w") as archive:
        archive.writestr("a.json", f"[{ROW}]")
    small = sorted(tmp_path.iterdir())
    over_a_gigabyte = gzip.compress(b"x" * 2**24) * 65  # gzip's members follow each other
    huge = {"document.json.gz": b'["', "line.jsonl.gz": f'{ROW}\n"'.encode()}
    for name, start in huge.items():
        (tmp_path / name).write_bytes(gzip.compress(start) + over_a_gigabyte)
    line = [sys.executable, "-c", CAPPED, *small, *(tmp_path / name for name in huge)]
    done = subprocess.run(line, capture_output=True, text=True, timeout=600)
    said = done.stdout.splitlines()
    assert said[: len(small)] == ["1"] * len(small), done.stderr
    assert ["or a line may hold 1 GB" in each for each in said[len(small) :]] == [True, True]


def test_a_huge_document_is_refused_before_it_is_hashed(tmp_path, monkeypatch):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.write(b'{"data": [')
        sparse.truncate(local.MAX_FILE_BYTES)
    monkeypatch.setattr(fingerprints, "file_digest", lambda path: pytest.fail("it was read whole"))
    with pytest.raises(InputError, match="may hold 1 GB"):
        fingerprints.fingerprint(str(tmp_path / "huge.json"), "train")


@pytest.mark.parametrize("chunk", [7, 2**20])
def test_a_long_line_is_read_up_to_the_limit_exactly(tmp_path, monkeypatch, chunk):
    for name, value in (
        ("_MAX_UNCHECKED_LINE_CHARACTERS", 100),
        ("MAX_DOCUMENT_BYTES", 300),
        ("_CHUNK_SIZE", chunk),
    ):
        monkeypatch.setattr(local, name, value)
    path = tmp_path / "rows.jsonl"
    path.write_text(f"{ROW}\n{ROW:>300}\n{ROW:>300}\n{ROW}")
    assert len(read_questions(str(path))) == 4
    path.write_text(f"{ROW}\n{ROW:>300}\n{ROW:>301}\n{ROW}")
    with pytest.raises(InputError, match="or a line may hold"):
        read_questions(str(path))
