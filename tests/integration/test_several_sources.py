"""A list under `data` is read as one source, and follows its run wherever that goes."""

import shutil

import pytest

import qatune
from cluster.run import inputs
from cluster.spec.spec import load_spec
from qa_models.data.examples import synthetic
from qa_models.data.formats.writers import questions_file
from qa_models.dataset.config import DataConfig
from tests.support.commands import tiny

QUESTIONS = synthetic.read("synthetic:train:90")


@pytest.fixture
def files(tmp_path):
    (tmp_path / "project").mkdir()
    paths = [tmp_path / "project" / name for name in ("a.csv", "b.parquet")]
    for path, part in zip(paths, (QUESTIONS[:50], QUESTIONS[50:]), strict=True):
        path.write_bytes(questions_file(part, path.suffix))
    return list(map(str, paths))


def test_the_parts_give_the_split_of_the_whole(files, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path / "project")
    whole = qatune.check(tiny(), {"data.train": "synthetic:train:90"})
    parts = qatune.check(tiny(), ["data.train=[a.csv, b.parquet]"])
    assert parts.data.validation_questions == whole.data.validation_questions
    assert parts.describe()["train"].endswith(", ".join(files))


def test_each_part_may_have_its_own_columns_and_the_same_ids(tmp_path):
    (tmp_path / "a.csv").write_text("id,question,context,answer\n1,Who?,Ada ran.,Ada\n")
    (tmp_path / "b.csv").write_text("id,question,context,reply\n1,Who?,Hal ran.,Hal\n")
    listed = [str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]
    parsed = DataConfig(train=listed, columns={"answer": "reply"}).read("train")
    assert [(q.id, q.answers[0].text) for q in parsed.questions] == [("1", "Ada"), ("1-2", "Hal")]
    assert parsed.absent == []


def test_a_part_without_answers_is_named(files, tmp_path):
    (tmp_path / "c.csv").write_text("question,context,verdict\nWho?,Hal ran.,Hal\n")
    with pytest.raises(qatune.InputError, match=r"c\.csv: no question has an answer.*verdict"):
        qatune.check(tiny(), {"data.train": [*files, str(tmp_path / "c.csv")]})


@pytest.mark.parametrize(
    ("value", "said"),
    [([], "from 1 to 1,000"), (["a.csv", 0.1], "0.1 is neither"), (["a.csv"] * 2, "a.csv twice")],
)
@pytest.mark.parametrize("role", ["train", "validation", "test"])
def test_a_bad_list_is_refused(role, value, said):
    with pytest.raises(qatune.SpecError, match=rf"data\.{role}.*{said}"):
        load_spec(tiny(), {f"data.{role}": value})


def test_a_cluster_gets_one_file_with_the_same_questions(files, tmp_path):
    data = DataConfig(train=[*files, "synthetic:more:5"])
    ((name, content),) = inputs.local_inputs(data).values()
    (tmp_path / name).write_bytes(content)
    shipped = DataConfig(train=str(tmp_path / name))
    assert shipped.read("train").questions == data.read("train").questions


def test_a_moved_run_finds_them_and_a_changed_part_is_refused(files, tmp_path, without_ray):
    changes = {"data.train": files, "data.test": ["synthetic:a:9", "synthetic:b:8"]}
    qatune.search(tiny(search={"trials": 1}), tmp_path / "project/run", changes)
    moved = shutil.move(tmp_path / "project", tmp_path / "moved")
    result = qatune.retrain(moved / "run", baseline=False)
    assert result.details["question_counts"]["test"]["scored"] == 17
    assert "a.csv, b.parquet" in (moved / "run/best/README.md").read_text()
    assert qatune.check(moved / "run/best/spec.yaml").spec.data.train[1] == str(moved / "b.parquet")
    with pytest.raises(qatune.InputError, match=r"a\.csv"):
        qatune.load_run(moved / "run").report(moved / "a.csv", overwrite=True)

    (moved / "a.csv").write_bytes(questions_file(QUESTIONS[:49], ".csv"))
    with pytest.raises(qatune.InputError, match="has changed"):
        qatune.resume(moved / "run", trials=2)
