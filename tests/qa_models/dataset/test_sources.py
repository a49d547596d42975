import gzip
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa_models import InputError
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import locate
from qa_models.data.files import hub, shards
from qa_models.data.schema import layouts
from qa_models.dataset import split
from qa_models.dataset.sources import read_questions, read_source

QUESTIONS = synthetic.read("synthetic:a:200")


def test_offsets_are_repaired_to_the_nearest_occurrence(inputs):
    places = {q.id: locate(q) for q in read_questions(str(inputs / "shifted-offsets.json"))}
    assert {name: place and place.start for name, place in places.items()} == {
        **{"spaces": 51, "crlf": 44, "emoji": 27, "zero": 27, "nearest": 34},
        **{"absent": None, "empty": None},
    }


def test_missing_ids_are_distinct_and_stable(inputs):
    first, again = ([q.id for q in read_questions(str(inputs / "no-ids.json"))] for _ in range(2))
    assert first == again
    assert len(set(first)) == 2


def test_a_repeated_id_names_both_places(inputs):
    reading = read_source(str(inputs / "repeated-id.json"), "train")
    assert [question.id for question in reading.questions] == ["7", "7-2"]
    assert re.match(r"id 7 is used twice, at data\S+ and data", *reading.notes)


def test_gzip_gives_the_same(inputs, tmp_path):
    (tmp_path / "e.jsonl.gz").write_bytes(gzip.compress((inputs / "edges.jsonl").read_bytes()))
    found = read_questions(str(tmp_path / "e.jsonl.gz"))
    assert found == read_questions(str(inputs / "edges.jsonl"))
    assert [type(question.id) for question in found] == [str] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"data": [\n{]}', ":2: is not JSON"),
        (b'{"data": []}', ": holds no questions"),
        (b'{"data": [{"paragraphs": [{"qas": []}]}]}', ": data[0].paragraphs[0]: has no 'context'"),
        # Without `mtime`, the time gets into the name of the test, and parallel workers disagree.
        (gzip.compress(b"{}" * 100, mtime=0)[:-9], ": the archive is damaged"),
    ],
)
def test_faults_name_the_place(tmp_path, content, message):
    (tmp_path / "d.json").write_bytes(content)
    with pytest.raises(InputError, match=re.escape(f"d.json{message}")):
        read_questions(str(tmp_path / "d.json"))


anything = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["text", "answer_start"]), inner)
    ),
)


@given(st.dictionaries(st.sampled_from(["id", "title", "answers", "question"]), anything))
def test_any_row_is_read_or_refused_with_its_place(row):
    try:
        (found,) = layouts.read_records(
            [("row 1", {"context": "c", "question": "q"} | row)], "file", {}
        ).questions
    except InputError as error:
        assert str(error).startswith("file: row 1")
    else:
        assert layouts.read_records([("", layouts.to_row(found))], "", {}).questions == [found]


def test_a_saved_data_set_gives_the_split_for_its_role(tmp_path):
    import datasets

    parts = {"train": QUESTIONS[:9], "validation": QUESTIONS[9:12]}
    datasets.DatasetDict(
        {name: datasets.Dataset.from_list([*map(layouts.to_row, qs)]) for name, qs in parts.items()}
    ).save_to_disk(tmp_path / "set")
    assert read_questions(f"{tmp_path}/set", "train") == parts["train"]
    assert read_questions(f"{tmp_path}/set", "test") == parts["validation"]
    assert read_questions(f"{tmp_path}/set:train", "test") == parts["train"]
    with pytest.raises(InputError, match="no split 'dev', only train, validation"):
        read_questions(f"{tmp_path}/set:dev")


def test_a_folder_laid_out_like_a_hub_repository(tmp_path):
    for name, part in (("train", QUESTIONS[:9]), ("validation", QUESTIONS[9:12])):
        rows = (json.dumps(layouts.to_row(question)) for question in part)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    assert read_questions(str(tmp_path), "test") == QUESTIONS[9:12]


def test_a_failed_download_says_how_to_pass_a_file():
    with pytest.raises(InputError, match=re.escape("--set data.train=FILE")):
        read_questions("rajpurkar/squad", "train")


@given(st.floats(0.001, 0.999))
def test_no_article_is_on_both_sides_of_the_split(share):
    train, validation = split.split(QUESTIONS, share)
    assert train and validation
    assert len(train) + len(validation) == len(QUESTIONS)
    assert not {q.title for q in train} & {q.title for q in validation}
    assert abs(len(validation) - share * len(QUESTIONS)) <= 8


@pytest.mark.parametrize("extension", [*shards.EXTENSIONS, ".json.gz", ".CSV"])
def test_a_missing_file_is_not_looked_up_on_the_hub(extension, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "dataset_rows", lambda *_: pytest.fail("The Hub was asked."))
    with pytest.raises(InputError, match="no such file"):
        read_questions(f"data/train{extension}")
