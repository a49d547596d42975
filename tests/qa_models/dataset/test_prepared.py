import re
import shutil
import zipfile

import numpy as np
import pytest

from qa_models import InputError
from qa_models.data.batching.order import TrainingOrder
from qa_models.data.tokenization.vectors import find_vectors, read_vectors
from qa_models.dataset import cache
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare


def test_the_cache_follows_content_and_not_names(inputs, tmp_path):
    def entry(name):
        return prepare(DataConfig(train=str(tmp_path / name), validation="synthetic:v:5")).folder

    for name in ("a.jsonl", "b.jsonl"):
        shutil.copy(inputs / "edges.jsonl", tmp_path / name)
    before = entry("a.jsonl")
    assert entry("b.jsonl") == before
    (tmp_path / "a.jsonl").write_text((inputs / "edges.jsonl").read_text().splitlines()[0])
    assert entry("a.jsonl") != before


def test_a_node_gets_an_entry_whole(encoder, tmp_path, monkeypatch):
    files = cache.entry_files(prepare(DataConfig(train="synthetic:a:50"), [encoder]).folder)
    monkeypatch.setenv("QATUNE_CACHE", str(tmp_path))
    assert cache.entry_files(cache.fetch_entry("entry", lambda: files)) == files


def test_arrays_are_memory_mapped(data):
    assert isinstance(data.train.tokens.words.base, np.memmap)


def test_repairs_and_losses_are_reported(inputs):
    config = DataConfig(train=str(inputs / "shifted-offsets.json"), validation="synthetic:v:5")
    repaired, left_out, unanswerable = prepare(config).summary["notes"]
    assert "5 of 7" in repaired
    assert left_out.endswith("absent")
    assert "1 of 6 questions are trained as unanswerable" in unanswerable


def test_a_word_unseen_in_training_gets_its_vector(tmp_path):
    (tmp_path / "v.txt").write_text("the 1 2\nzyzzyva 3 4\n")
    data = prepare(DataConfig(train="synthetic:a:50", vectors=str(tmp_path / "v.txt")))
    assert data.vocabulary().describe(["Zyzzyva"]).vectors.tolist() == [[3, 4]]


def test_vectors_with_a_header(inputs):
    vectors = read_vectors(inputs / "vectors-with-header.txt")
    assert vectors.values.shape == (4, 3)
    assert ". . ." in vectors.words


@pytest.mark.parametrize("line", ["b 1", "b 1 x", "b 1 nan", "b 1.0 2.0 3.0"])
def test_a_bad_vector_names_its_line(tmp_path, line):
    (tmp_path / "v.txt").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(InputError, match=r"v\.txt:2: "):
        read_vectors(tmp_path / "v.txt")


def test_vectors_from_a_zip_in_the_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    address = "hf://stanfordnlp/glove/glove.6B.zip"
    with pytest.raises(InputError, match=re.escape("--set data.vectors=FILE")):
        find_vectors(address)
    repository, revision = tmp_path / "models--stanfordnlp--glove", "a" * 40
    (repository / "snapshots" / revision).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    with zipfile.ZipFile(repository / "snapshots" / revision / "glove.6B.zip", "w") as archive:
        archive.writestr("one.txt", "a 1\n")
        archive.writestr("two.txt", "a 1 2\n")
    assert read_vectors(*find_vectors(f"{address}#two.txt")).values.tolist() == [[1, 2]]
    with pytest.raises(InputError, match=re.escape("holds one.txt, two.txt")):
        read_vectors(*find_vectors(address))


def test_batches_are_of_similar_length_and_repeat_no_question_in_an_epoch(data):
    order = TrainingOrder(data.train, 8, 400, seed=0)
    batches = np.array([order.at(step)[0] for step in range(len(data.train) // 32 * 4)])
    assert len(np.unique(batches)) == batches.size
    lengths = data.train.tokens.contexts[batches, 1]
    assert lengths.mean() / lengths.max(1).mean() > 0.95
