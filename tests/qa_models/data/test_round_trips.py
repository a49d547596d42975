"""Random questions are written by each library in each format, and read back the same."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_models.data.examples.questions import Answer, Question
from qa_models.data.formats import writers
from qa_models.data.schema import layouts
from qa_models.dataset.sources import read_questions

# What each format gives a meaning to. A workbook cannot hold control codes.
PIECES = st.sampled_from(
    [*"ab ,;|\t\n\"'\\/[]{}()=+-@#é東🚋", "1964", "1.0", "nan", "array(", "[]", "['a' 'b']", "None"]
)
TEXTS = st.lists(PIECES, min_size=1, max_size=8).map("".join).filter(str.strip)


@st.composite
def questions(draw, most_answers=3):
    found = []
    for number in range(draw(st.integers(1, 4))):
        context, answers = draw(TEXTS), []
        for text in draw(st.lists(TEXTS, max_size=most_answers)):
            answers.append(Answer(text, len(context) + 1))
            context += f" {text}"
        asked = draw(TEXTS) + str(number)  # twins would have to agree on their verdict
        found.append(Question(f"q{number}", asked, context, tuple(answers), "Osk", not answers))
    return found


def read_back(path):
    """A question's language is told from its script, and is not in the file."""
    return [replace(question, language="") for question in read_questions(str(path))]


def nested(found):
    return [layouts.to_row(question) for question in found]


def listed(found):
    return [
        row | {"answers": row["answers"]["text"], "answer_start": row["answers"]["answer_start"]}
        for row in nested(found)
    ]


def plain(found):
    """A gap in `answer_start` makes pandas write the other offsets as floats."""
    return [
        {key: row[key] for key in ("id", "title", "question", "context")}
        | {"answer": next(iter(row["answers"]), None)}
        | {"answer_start": next(iter(row["answer_start"]), None)}
        for row in listed(found)
    ]


def dataset(rows):
    import datasets

    return datasets.Dataset.from_list(rows)


WRITERS = {
    "pandas.csv": lambda rows, path: pd.DataFrame(rows).to_csv(path),
    "pandas.tsv": lambda rows, path: pd.DataFrame(rows).to_csv(path, sep="\t", index=False),
    "pandas.xlsx": lambda rows, path: pd.DataFrame(rows).to_excel(path),
    "pandas.parquet": lambda rows, path: pd.DataFrame(rows).to_parquet(path),
    "pandas.jsonl": lambda rows, path: pd.DataFrame(rows).to_json(
        path, orient="records", lines=True
    ),
    **{
        f"{way}.json": lambda rows, path, way=way: pd.DataFrame(rows).to_json(path, orient=way)
        for way in ("columns", "index", "records", "split", "table")
    },
    "datasets.csv": lambda rows, path: dataset(rows).to_csv(path),
    "datasets.jsonl": lambda rows, path: dataset(rows).to_json(path),
    "datasets.parquet": lambda rows, path: dataset(rows).to_parquet(path),
}
LAID_OUT = st.one_of(
    st.tuples(questions(), st.sampled_from([nested, listed])),
    st.tuples(questions(most_answers=1), st.just(plain)),
)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=15)
@given(case=LAID_OUT)
def test_what_pandas_and_datasets_write(tmp_path_factory, name, case):
    found, lay_out = case
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](lay_out(found), str(path))
    assert read_back(path) == found


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".jsonl"])
@settings(max_examples=25)
@given(found=questions(), unlabelled=st.text(min_size=1).filter(str.strip))
def test_what_qatune_writes(tmp_path_factory, ending, found, unlabelled):
    found = [*found, Question("last", unlabelled, unlabelled)]
    path = tmp_path_factory.getbasetemp() / f"clean{ending}"
    path.write_bytes(writers.questions_file(found, ending))
    assert read_back(path) == found
