"""Files as tools and people write them, with their own columns."""

import json
import re
from dataclasses import replace

import openpyxl
import pytest

import qatune
from qa_models import InputError
from qa_models.data.examples.questions import Answer, locate_answer
from qa_models.data.examples.repairs import repair
from qa_models.data.formats import writers
from qa_models.data.schema import layouts
from qa_models.dataset.config import DataConfig
from qa_models.dataset.sources import read_questions, read_source
from qa_models.scoring.seen import Seen

CONTEXT = "Osk lies north.\nThe yard moved to Osk."
ASKED = {"question": "Where?", "context": CONTEXT}
TASK = {"question": "Where?", "text": CONTEXT}
SPAN = {"start": 34, "end": 37, "label": "Answer"}
OSK = [("Osk", 34)]
UNANSWERABLE, UNLABELLED = [], None


@pytest.fixture
def exports(inputs):
    return inputs / "exports"


def meaning(question):
    found = [(answer.text, answer.start) for answer in question.answers]
    return found if found or question.unanswerable else UNLABELLED


@pytest.mark.parametrize(
    "name",
    [
        *("sheet.csv", "sheet.xlsx", "blank-answer.jsonl", "answers-as-string.jsonl"),
        *("null-answer.jsonl", "pandas-default.json", "hfcsv-folder", "dash-answer.csv"),
    ],
)
def test_an_empty_answer_means_the_same_everywhere(exports, name):
    assert [q.unanswerable for q in read_questions(str(exports / name))] == [False, False, True]
    assert qatune.evaluate(exports / name, exports / "pred-abn.json").em == 100


@pytest.mark.parametrize(
    "name",
    [
        *("numpy2-int.csv", "start-column.csv", "haystack-table.csv"),
        *("labelstudio.json", "labelstudio.csv", "doccano.jsonl"),
    ],
)
def test_the_offset_of_the_file_is_used(exports, name):
    repairs = repair(read_questions(str(exports / name)))
    assert [meaning(q) for q in repairs.usable] == [[("Osk", 57)], [("1.7 litres", 17)]]
    assert not repairs.repaired


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("prodigy-context.jsonl", [[("noon", 36)]]),
        ("repeated-rows-id.csv", [[("1.7 litres", 17), ("1.7", 17)]]),
        ("answer-columns.csv", [[("1.7 litres", 17), ("1.7", 17)]]),
        ("id-reused.json", [[("Osk", 57)], [("1.7 litres", 17)]]),
        ("crlf-cell.csv", [[("12", 139)]]),
        ("tydi-bytes.jsonl", [[("1982", 32)]]),
        ("float-year.csv", [[("1964", 64)], UNANSWERABLE]),
        ("json-cell.csv", [[("40 km/h", 17)], [("🚋 Line 4", 41)], [("1.7 litres", 17)]]),
        ("quac-style.json", [[("Ada Finch", 22)], UNANSWERABLE]),
        ("minus.csv", [[("-20 °C", 23)], [("@osk_ferry", 22)], [("+999", 30)]]),
        (
            "case-answer.csv",
            [[("two-year warranty", 38)], [("the miller’s", 6)], [("1.7 litres", 17)]],
        ),
    ],
)
def test_what_each_kind_of_file_means(exports, name, answers):
    assert [meaning(q) for q in repair(read_questions(str(exports / name))).usable] == answers


def label_studio(*annotations):
    return {"id": 1, "data": TASK, "annotations": list(annotations), "predictions": [marked(SPAN)]}


def marked(value, name="answer", **more):
    return {"result": [{"from_name": name, "to_name": "text", "value": value}], **more}


def argilla(**responses):
    suggestions = {"spot": {"value": [SPAN | {"start": 0, "end": 3}]}}
    return {"id": "a", "fields": ASKED, "suggestions": suggestions, "responses": responses}


@pytest.mark.parametrize(
    ("record", "answers"),
    [
        (label_studio(marked(SPAN), marked({"text": ["to Osk"]})), [*OSK, ("to Osk", None)]),
        (label_studio(marked({"start": 14, "end": 19, "text": ".\\nThe"})), [(".\nThe", 14)]),
        (label_studio(marked(SPAN, was_cancelled=True)), UNLABELLED),
        (label_studio({"result": []}), UNANSWERABLE),
        (label_studio(), UNLABELLED),
        (marked(SPAN) | {"task": {"id": 1, "data": TASK}}, OSK),
        (TASK | {"label": [SPAN], "annotation_id": 4}, OSK),
        (TASK | {"label": [[0, 3, "Topic"], [34, 37, "Answer"]]}, OSK),
        (TASK | {"label": []}, UNANSWERABLE),
        (TASK | {"entities": [{"id": 0, "start_offset": 34, "end_offset": 37}]}, OSK),
        ({"text": CONTEXT, "meta": {"question": "?"}, "spans": [SPAN], "answer": "accept"}, OSK),
        (TASK | {"spans": [SPAN], "answer": "reject"}, UNLABELLED),
        (TASK | {"_task_hash": 1, "answer": "accept"}, UNANSWERABLE),
        (ASKED | {"answer": "accept"}, [("accept", None)]),
        (argilla(spot=[{"value": [SPAN]}], rating=[{"value": 3}]), OSK),
        (argilla(answer=[{"value": "Osk", "user_id": "u"}]), [("Osk", None)]),
        (argilla(), UNLABELLED),
        (
            ASKED
            | {"a.responses": [[SPAN], [SPAN]], "a.responses.status": ["submitted", "discarded"]},
            OSK,
        ),
        (ASKED | {"a.responses": None, "a.suggestion": [SPAN]}, UNLABELLED),
        (
            ASKED | {"answer": {"value": ["Osk"], "status": ["submitted"]}, "answer-suggestion": 0},
            [("Osk", None)],
        ),
        ({"fields": ASKED, "responses": [{"values": {"answer": {"value": [SPAN]}}}]}, OSK),
        (ASKED | {"start": 34, "end": 37}, OSK),
        (ASKED | {"answer": "Osk", "Gold span": "(34, 37)"}, OSK),
        (ASKED | {"answer": "Osk", "start": "2020-01-31"}, [("Osk", None)]),
        (ASKED | {"answer 1": "to", "answer_2": "Osk", "answer_start_2": 34}, [("to", None), *OSK]),
        (ASKED | {"answer": "Osk", "start": "3.4E+01"}, OSK),
        (ASKED | {"answer": "Osk", "answer_end": 37}, OSK),
        (ASKED | {"start": 1964, "end": 1982}, UNLABELLED),
        (TASK | {"spans": [SPAN], "answer": "Accept"}, OSK),
        (argilla(rating=[{"value": 3}]) | {"fields": ASKED | {"answer": "Osk"}}, [("Osk", None)]),
        ({"version": 1, "examples": [ASKED | {"answer": "Osk", "start": 34}]}, OSK),
        (ASKED | {"answer": "Osk", "位置": 34, "year": 1964}, OSK),
        (TASK | {"spans": [{"start": 34.0, "end": 37.0}], "answer": "accept"}, OSK),
        (ASKED | {"answerText": "Osk", "answerStart": 34, "isImpossible": "n"}, OSK),
        (ASKED | {"answer": "NA", "answer_start": "NA", "is_impossible": "NA"}, UNANSWERABLE),
        (ASKED | {"answer_start": -1, "answer_end": -1}, UNANSWERABLE),
        (ASKED | {"answers": "[('Osk', 34)]"}, OSK),
        (ASKED | {"answer": "('Osk', 34)"}, OSK),
        (ASKED | {"answer": "to", "Second answer": "Osk"}, [("to", None), ("Osk", None)]),
        ({"passage": CONTEXT, "questions": [{"question": "?", "answer": [SPAN]}]}, OSK),
        (TASK | {"annotator": 1, "annotation_id": 4, "spot": [SPAN]}, OSK),
        (TASK | {"annotator": 1, "annotation_id": 4}, UNANSWERABLE),
        (TASK | {"annotator": None, "annotation_id": None, "answer": None}, UNLABELLED),
        (TASK | {"annotation": [SPAN], "prediction": [SPAN | {"start": 0, "end": 3}]}, OSK),
        (ASKED | {"start": None, "end": None}, UNANSWERABLE),
        (ASKED | {"text": "Osk", "start": 34}, OSK),
        (TASK | {"text": "🚋🚋 to Osk now", "label": [[8, 11, "Answer"]]}, [("Osk", 6)]),
        (TASK | {"text": "🚋🚋 to Osk now", "label": [[6, 9, "Answer"]]}, [("Osk", 6)]),
        (ASKED | {"answer": "N/A"}, UNANSWERABLE),
        (ASKED | {"context": "None left.", "answer": "none"}, [("none", None)]),
    ],
)
def test_what_each_kind_of_record_means(record, answers):
    (question,) = layouts.read_records([("", record)], "file", {}).questions
    assert meaning(question) == answers


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (TASK | {"label": [[34, 99, "Answer"]]}, "the span from 34 to 99 is not within"),
        (TASK | {"answer": [SPAN | {"start": None}]}, "an answer needs a text, or a start"),
        (argilla(a=[{"value": "x"}], b=[{"value": "y"}]), "has annotations for 'a', 'b'. Say"),
    ],
)
def test_what_is_unclear_is_refused(record, message):
    with pytest.raises(InputError, match=f"file: line 1: {message}"):
        layouts.read_records([("line 1", record)], "file", {})


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        (argilla(a=[{"value": "x"}], b=[{"value": [SPAN]}]), {"answer": "b"}),
        ({"doc": {"body": CONTEXT}, "question": "?", "spans": [SPAN]}, {"context": "doc.body"}),
        (
            {"title": "?", "question": CONTEXT, "A": "Osk", "at": 34},
            {"question": "title", "context": "question", "answer": "a", "answer_start": "at"},
        ),
    ],
)
def test_named_columns_also_hold_for_the_copy_that_a_cluster_gets(tmp_path, record, columns):
    (question,) = layouts.read_records([("", record)], "file", columns).questions
    assert (question.context, meaning(question)) == (CONTEXT, OSK)
    (tmp_path / "copy.jsonl").write_bytes(writers.jsonl_with_columns([question], columns))
    copy = read_source(str(tmp_path / "copy.jsonl"), "train", columns)
    assert (copy.questions, copy.absent) == ([question], [])


@pytest.mark.parametrize(
    ("other", "meant"),
    [
        *((other, UNANSWERABLE) for other in ("Osk", ["Osk"], "['Osk']")),
        *((other, UNLABELLED) for other in ({"text": ["Osk"]}, "{'text': ['Osk']}", [SPAN])),
    ],
)
def test_null_is_no_answer_among_texts_and_unknown_among_objects(other, meant):
    rows = [ASKED | {"id": 7.0, "answers": other}, ASKED | {"id": None, "answers": None}]
    rows[1]["question"] = "Why?"
    first, second = layouts.read_records([("", rows)], "file", {}).questions
    assert (first.id, meaning(second)) == ("7", meant)


@pytest.mark.parametrize(
    ("stored", "spelt"),
    [(2.5, "2.50"), ("1200.0", "1,200"), (7, "7"), ("2020-05-03", "May 3, 2020"), (20, "20")],
)
def test_a_stored_number_or_date_is_spelt_as_in_its_context(stored, spelt):
    row = {"question": "?", "context": "On May 3, 2020, 007 paid 2.50 for 7 of 1,200 nails."}
    (question,) = layouts.read_records([("", row | {"answer": stored})], "file", {}).questions
    assert question.answers[0].text == spelt


@pytest.mark.parametrize(
    "record",
    [
        ASKED | {"external_id": "a", "answer": [{"user_id": "u", "value": "Osk"}]},
        {"question": {"a": "Where?"}, "context": {"a": CONTEXT}, "answer": {"a": "Osk"}},
        {"index": ["a"], "columns": [*ASKED, "answer"], "data": [[*ASKED.values(), "Osk"]]},
    ],
)
def test_an_id_is_found_where_argilla_and_pandas_keep_it(record):
    (question,) = layouts.read_records([("", record)], "file", {}).questions
    assert (question.id, meaning(question)) == ("a", [("Osk", None)])


def test_a_named_answer_brings_only_its_own_further_answers(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("meta,context,gold,gold 2,answer 2\n{'ask': '?'},To Osk,Osk,To Osk,To\n")
    (question,) = read_source(
        str(file), "test", {"question": "meta.ask", "answer": "gold"}
    ).questions
    assert (question.question, meaning(question)) == ("?", [("Osk", None), ("To Osk", None)])


@pytest.mark.parametrize(
    ("name", "text", "em"),
    [
        ("a.csv", "id,prediction\n1.0,1964.0\n2.0,\n", 100),
        ("a.csv", "id,answer,pred\n1,1964,In\n2,,In\n", 0),
        ("a.json", '{"id": {"0": 1, "1": 2}, "prediction_text": {"0": 1964.0, "1": null}}', 100),
        ("a.json", '{"predictions": [{"id": 1, "prediction_text": "1964"}]}', 50),
    ],
)
def test_predictions_in_a_table(tmp_path, name, text, em):
    (tmp_path / "gold.csv").write_text("id,question,context,answer\n1,?,In 1964,1964\n2,?,In,\n")
    (tmp_path / name).write_text(text)
    assert qatune.evaluate(tmp_path / "gold.csv", tmp_path / name).em == em


def test_a_number_that_fits_by_chance_is_no_offset():
    rows = [ASKED | {"answer": "Osk", "page": page} for page in (33, 34, 35)]
    assert {
        q.answers[0].start for q in layouts.read_records([("", rows)], "file", {}).questions
    } == {None}


def test_a_refusal_lists_the_columns_and_shows_how_to_name_them(exports):
    file, columns = exports / "subjqa.csv", {"context": "review", "answer": "human_ans_spans"}
    with pytest.raises(InputError, match=r"'review', 'human_ans_spans'.* --column context=NAME"):
        qatune.inspect_data(file)
    figures = qatune.inspect_data(file, columns=columns)
    assert [figures[key] for key in ("questions", "unanswerable", "repaired")] == [2, 1, 0]
    with pytest.raises(InputError, match="has no 'reply', only 'item_id'"):
        qatune.inspect_data(file, columns=columns | {"answer": "reply"})
    with pytest.raises(InputError, match="--column cannot name 'body', only question, context"):
        qatune.inspect_data(file, columns={"body": "review"})
    with pytest.raises(InputError, match="line 3: its context is empty"):
        qatune.inspect_data(exports / "merged-context.csv")
    config = DataConfig(train=str(file), test=str(exports / "sheet.csv"), columns=columns)
    kept, (note,) = config.test_set(Seen())
    assert len(kept.questions) == 3 and "The usual names are used" in note


def test_a_workbook_is_read_as_it_looks(tmp_path):
    book, context = openpyxl.Workbook(), "In 1964, 25% of 1,200 boats left."
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Spring")
    rows = [["When?", context, 1964], ["Share?", None, 0.25], ["=Count?", None, 1200]]
    for row in (["Batch 1"], [], ["Question", "Context", "Answer"], *rows):
        sheet.append(row)
    sheet.merge_cells("B4:B6")
    sheet["C5"].number_format, sheet["C6"].number_format = "0%", "#,##0"
    book.save(tmp_path / "a.xlsx")
    found = read_questions(str(tmp_path / "a.xlsx"))
    assert [(q.question, q.context, q.answers[0].text) for q in found] == [
        ("When?", context, "1964"),
        ("Share?", context, "25%"),
        ("=Count?", context, "1,200"),
    ]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=re.escape("'Spring Copy'. Name one, as a.xlsx#NAME")):
        read_questions(str(tmp_path / "a.xlsx"))
    assert read_questions(f"{tmp_path}/a.xlsx#Spring") == found


def test_a_folder_of_shards(exports, tmp_path):
    questions = read_questions(str(exports / "sheet.csv"))
    for question, name in zip(questions, ("part-0.parquet", "part-1.csv", "z.jsonl"), strict=True):
        file = tmp_path / name
        file.write_bytes(writers.questions_file([replace(question, id="0")], file.suffix))
    (tmp_path / "_SUCCESS").touch()
    reading = read_source(str(tmp_path), "test")
    assert [q.id for q in reading.questions] == ["0", "0-2", "0-3"]
    assert list(map(meaning, reading.questions)) == list(map(meaning, questions))
    assert "at part-0.parquet row 1 and part-1.csv line 2" in reading.notes[0]
    (tmp_path / "dev.json").write_text(json.dumps([ASKED]))
    reading = read_source(f"{tmp_path}:dev", "train")
    assert len(reading.questions) == 1 and "3 files are named after no split" in reading.notes[0]


@pytest.mark.parametrize(
    ("context", "stated", "start"),
    [
        ("ééééé Osk Osk", 11, 6),
        ("🚋🚋🚋🚋🚋Osk Osk", 10, 5),
        ("\n\n\n\n\nOsk Osk", 10, 5),
        ("\r\n\r\n\r\nOsk Osk", 7, 10),
    ],
)
def test_an_offset_in_bytes_utf16_or_other_line_ends_beats_the_nearest(context, stated, start):
    assert locate_answer(Answer("Osk", stated), context).start == start
