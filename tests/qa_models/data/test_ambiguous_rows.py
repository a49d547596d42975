"""Rows that could be read in more than one way, and the way that is right."""

import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from qa_models import InputError
from qa_models.data.examples.repairs import repair
from qa_models.data.schema import layouts
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.dataset.sources import read_source

CONTEXT = "Osk may reject it. The yard moved to Osk."
ASKED = {"question": "Where?", "context": CONTEXT}
TASK = {"question": "Where?", "text": CONTEXT}
SPAN = {"start": 37, "end": 40}
OSK, REJECT = [("Osk", 37)], [("reject", 8)]


def read(*rows):
    return layouts.read_records([(f"line {n}", row) for n, row in enumerate(rows, 1)], "file", {})


def trained(reading):
    return [[(a.text, a.start) for a in q.answers] for q in repair(reading.questions).usable]


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("answer-accept.csv", [("accept", 15), ("reject", 14), ("The buyer", 0)]),
        ("data-key.jsonl", [("The buyer", 0)]),
        (
            "token-spaces.csv",
            [("The screw-on lid is tight", 0), ("It isn't loud, mostly", 0), ("Ada", 0)],
        ),
        ("word-offsets.jsonl", [("Finch", 80), ("Leeds", 23), ("1851", 21)]),
    ],
)
def test_sample_files(inputs, name, answers):
    reading = read_source(str(inputs / "faults" / name), "train")
    assert trained(reading) == [[answer] for answer in answers]
    assert any("count words" in note for note in reading.notes) == (name == "word-offsets.jsonl")


@pytest.mark.parametrize(
    ("row", "answers"),
    [
        (TASK | {"answer": "reject"}, REJECT),
        (TASK | {"answer": "Reject", "spans": []}, REJECT),
        (TASK | {"answer": "reject", "spans": [{"start": 8, "end": 14}]}, REJECT),
        (TASK | {"answer": "reject", "answer_start": 8, "spans": [SPAN]}, REJECT),
        (TASK | {"answer": "reject", "data": {"text": "Other"}, "annotations": []}, REJECT),
        (TASK | {"answer": "reject", "data": [1, 2], "paragraphs": ["a"]}, REJECT),
        (TASK | {"answer": "reject", "task": {"name": "qa"}, "result": "ok"}, REJECT),
        (TASK | {"answer": "reject", "related": [ASKED]}, REJECT),
        (TASK | {"answer": "reject", "answer-suggestion": "Osk"}, REJECT),
        (TASK | {"answer": "reject", "question-suggestion": None}, REJECT),
        (TASK | {"answer": "reject", "survey.responses": None}, REJECT),
        ({"data": ASKED, "answer": "reject"}, REJECT),
        ({"question": "?", "data": {"context": CONTEXT}, "answer": "reject"}, REJECT),
        (TASK | {"answer_1": "reject", "labels": []}, REJECT),
        (TASK | {"answer_start": 8, "answer_end": 14, "entities": [SPAN]}, REJECT),
        (TASK | {"answer_start": 8, "answer_end": 14, "annotator": 1, "annotation_id": 1}, REJECT),
    ],
)
def test_an_ordinary_row_is_no_export(row, answers):
    assert trained(read(row)) == [answers]


def test_named_entities_are_no_answers():
    (question,) = read(ASKED | {"entities": [SPAN | {"label": "GPE"}]}).questions
    assert not question.answers and not question.unanswerable


def test_a_column_with_other_answers_holds_no_verdicts():
    rows = [TASK | {"_task_hash": 1, "answer": answer} for answer in ("reject", "yard")]
    assert trained(read(*rows)) == [REJECT, [("yard", 23)]]


def test_excel_dates_score_as_their_contexts_spell_them(inputs):
    file, predictions = (inputs / f"faults/excel-dates.{end}" for end in ("csv", "pred.json"))
    found = [answers[0][0] for answers in trained(read_source(str(file), "train"))]
    assert found == list(json.loads(predictions.read_text()).values())
    assert qatune.evaluate(file, predictions).em == 100


@pytest.mark.parametrize(
    ("stored", "spelt"),
    [
        *(("3/24/21", "24th of March, 2021"), ("24.03.2021", "Mar. 24th, 2021")),
        *(("2021/03/24", "24. März 2021"), ("24 Mar 2021", "2021年3月24日")),
        *(("Wednesday, March 24, 2021", "24/3/21"), ("3/24/2021 0:00", "24 de marzo de 2021")),
        *(("2021. 3. 24.", "2021년 3월 24일"), ("2021. 03. 24", "24 March 2021")),
        *(("24.3.2021.", "24 March 2021"), ("2021-03-24", "2021. 3. 24")),
        *(("44279", "24 March 2021"), (1616544000000, "24 March 2021")),
        *(("2021-03-24T00:00:00.000Z", "24 March 2021"), (date(2021, 3, 24), "24 March 2021")),
        *(("04-Jul-76", "July 4, 1976"), ("01/05/2020", "May 2020")),
        *(("2026-06-05", "June 5th"), ("Sep-99", "Sept. 1999"), ("Mai 20", "Mai 2020")),
        *(("03-Jan", "3-1"), ("01-Feb", "1/2"), ("Oct-45", "10-45"), ("May-20", "2020-05")),
        ("3/24/2021 14:30", "24 March 2021 at 2:30 pm"),
        *(("09:30:00", "9:30"), ("9:00 AM", "9 a.m."), ("2:30:00 PM", "14:30")),
        *(("21:00", "9pm"), ("25:30:00", "25:30"), ("16:09", "16:9"), ("00:03:45", "3:45")),
        *(("12.50%", "12.5%"), (0.125, "12.5%"), ("25%", "25 per cent"), ("0,07", "7 %")),
        *(("$1,200.00 ", "$1,200"), ("1.200,00 €", "€1200"), ("£5.00", "5 pounds")),
        *(("($5.00)", "-$5"), ("-300", "(300)"), ("-4", "−4"), ("$1,200.00", "1200")),
        *(("1.23457E+11", "123456789012"), ("1.00E+05", "1e5"), ("1E+06", "1,000,000")),
        *(("1200.5", "1.200,50"), ("1200000", "1 200 000"), ("2,5", "2.50"), ("0.5", ".5")),
        *(("1,200", "1200"), ("120000", "1,20,000"), ("7", "007"), (Decimal("2.500"), "2.5")),
        *((0.1 + 0.2, "0.3"), ("TRUE", "true"), (False, "false")),
    ],
    ids=str,
)
def test_a_value_is_spelt_as_in_its_context(stored, spelt):
    row = {"question": "?", "context": f"Of 88 things, it was {spelt}, they say.", "answer": stored}
    assert trained(read(row)) == [[(spelt, 21)]]


@pytest.mark.parametrize(
    ("stored", "written"),
    [
        *(("24/03/2021", "24 March 2020"), ("2020-05-01", "24 May 2020"), ("May-20", "May 2021")),
        *(("2020-06-05", "5 June 2019"), ("3-1", "1-3"), ("3 May", "3-5 days")),
        *(("50%", "50 people"), ("$5.00", "€5"), ("1.2", "1,200"), ("9:30 AM", "9:30 pm")),
    ],
)
def test_another_value_is_not_taken_for_the_answer(stored, written):
    assert trained(read({"question": "?", "context": f"It was {written}.", "answer": stored})) == []


def test_a_date_that_fits_two_is_not_guessed():
    row = {"question": "?", "context": "From 4 March 2021 to 3 April 2021", "answer": "03/04/2021"}
    assert trained(read(row)) == [] and "either of two dates" in read(row).notes[0]
    assert trained(read(row | {"answer_start": 21})) == [[("3 April 2021", 21)]]


DATE_FORMS = st.sampled_from(
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%d %B %Y"]
)


@given(st.dates(date(1930, 1, 1), date(2029, 12, 31)), DATE_FORMS, DATE_FORMS)
def test_any_date_is_found_in_any_spelling(day, stored, spelt):
    row = {"question": "?", "context": f"On {day:{spelt}}, 12 left.", "answer": f"{day:{stored}}"}
    assert trained(read(row)) == [[(f"{day:{spelt}}", 3)]]


@given(st.text("0123456789.,:-/ %$E()Mayp", min_size=1, max_size=12), st.data())
def test_an_answer_that_stands_in_its_context_is_kept(text, data):
    around = data.draw(st.text("0123456789.,:-/ %$E()Mayp", max_size=20))
    row = {"question": "?", "context": f"{around} x {text} x", "answer": [f"x {text} x", around]}
    assert trained(read(row))[0][0] == (f"x {text} x", len(around) + 1)


@pytest.mark.parametrize(
    ("tokenized", "text"),
    [
        ("ca n't , wo n't and can not", "can't, won't and cannot"),
        ("Ada 's ( new ) $ 1 , 200 . 50", "Ada’s (new) $1,200.50"),
        ("`` big '' -LRB- 10 km -RRB-", '"big" (10km)'),
        ("the u . s . don ' t", "the U.S. don't"),
        ("play ##ing @-@ field", "playing-field"),
        ("▁play ing ▁field", "playing field"),
        ("R &amp; D", "R&D"),
        ("cafe zoe", "Café Zoë"),
        ("cafe zoe", "Cafe\u0301 Zoe\u0308"),
        ("Café", "Cafe"),
        ("Hà_Nội", "Hà Nội"),
        ("Hà Nội", "Hà_Nội"),
        ("[CLS] zoe ' s [SEP] [PAD]", "Zoë's"),
        ("<s>Ada</s>", "Ada"),
        ("北京 大学", "北京大学"),
        ("isn't screw-on", "is n't screw - on"),
    ],
)
def test_a_tokenizers_spaces_are_undone(tokenized, text):
    row = {"question": "?", "context": f"So {text} it is", "answer": tokenized}
    assert trained(read(row)) == [[(text, 3)]]


def test_other_accents_or_an_inner_special_token_are_not_matched():
    row = {"question": "?", "context": "Ada mà Eve", "answer": ["má", "Ada [SEP] mà", "[SEP]"]}
    assert trained(read(row)) == []


def test_separate_words_and_numbers_are_not_joined():
    row = {"question": "?", "context": "The therapist saw 12.", "answer": ["the rapist", "1 2"]}
    assert trained(read(row)) == []


@pytest.mark.parametrize(
    "cells",
    [
        *(
            {name: pair} | text
            for name in ("answer_start", "span")
            for pair in ("(37, 40)", [37, 40], "37-40", "37:40", "37,40", "[(37, 40)]", "[37, 40)")
            for text in ({}, {"answer": "Osk"})
        ),
        {"answer": "Osk", "answer_start": "(37, 39)"},
        {"answer": "Osk", "start": "[(37, 40)]"},
        *({"answer": pair} for pair in ("(37, 40)", "[37, 40]", [37, 40])),
        {"answers": {"text": ["Osk"], "answer_start": [[37, 40]]}},
        {"answers": [{"text": "Osk", "span": [37, 40]}]},
        {"answers": [{"text": "Osk", "answer_start": "(37, 40)"}]},
    ],
    ids=str,
)
def test_a_start_and_an_end_in_one_cell(cells):
    assert trained(read(ASKED | cells)) == [OSK]


def test_numbers_that_are_no_pair():
    row = {"question": "?", "context": "A 2 or 4 " + "a " * 700}
    assert trained(read(row | {"answer": [2, 4]})) == [[("2", 2), ("4", 7)]]
    assert trained(read(row | {"answer": "a", "answer_start": "1,235"})) == [[("a", 1235)]]
    assert trained(read(row | {"answer": "4", "answer_start": "n/a"})) == [[("4", 7)]]


@pytest.mark.parametrize(
    ("name", "starts"),
    [
        ("answer_start", (6, 0, 4)),
        ("answer_start", (7, 1, 5)),
        ("answer_start", (8, 0, 6)),
        ("answer_start", (9, 0, 7)),
        ("start_token", (6, 0, 4)),
        ("answer_start", (6, 0, 22)),
    ],
    ids=["words", "from 1", "treebank", "punctuation", "named", "mixed"],
)
def test_offsets_that_count_words(name, starts):
    context = "Osk isn't north, but  Ely and Osk are."
    rows = [
        {"question": "?", "context": context, "answer": answer, name: start}
        for answer, start in zip(("Osk", "Osk", "Ely"), starts, strict=True)
    ]
    assert trained(read(*rows)) == [[("Osk", 30)], [("Osk", 0)], [("Ely", 22)]]


def test_an_offset_that_fits_a_word_by_chance_still_counts_characters():
    row = {"question": "?", "context": "a Osk b Osk c Ely d Ely"}
    rows = [row | {"answer": text, "start": n} for text, n in (("Osk", 3), ("Ely", 15), ("d", 19))]
    assert trained(read(*rows)) == [[("Osk", 2)], [("Ely", 14)], [("d", 18)]]


@pytest.mark.parametrize("shift", [(0, 0), (0, -1), (1, 0), (1, 1)])
def test_spans_that_include_their_end_or_count_from_one(shift):
    rows = [ASKED | {"start": a + shift[0], "end": b + shift[1]} for a, b in ((8, 14), (37, 40))]
    assert trained(read(*rows)) == [REJECT, OSK]


def test_spans_of_words_without_their_text_are_refused():
    with pytest.raises(InputError, match="file: 2 of 2 spans begin or end inside a word"):
        read(ASKED | {"start": 2, "end": 3}, ASKED | {"start": 5, "end": 6})


def test_labellers_who_disagree_are_counted(inputs):
    reading = read_source(str(inputs / "faults/labellers-disagree.csv"), "train")
    assert trained(reading) == [[("bright and warm", 12), ("bright", 12)]] * 3
    assert "whether 1 of the questions have an answer" in reading.notes[0]


def studio(answer):
    return {"result": [{"from_name": "answer", "value": {"text": [answer]}}] if answer else []}


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda answers: [ASKED | {"answer": each} for each in answers],
        lambda answers: [ASKED | {"id": 1, "answer": each} for each in answers],
        lambda answers: [ASKED | {"id": n, "answer": each} for n, each in enumerate(answers)],
        lambda answers: [ASKED | {"answers": [each or "CANNOTANSWER" for each in answers]}],
        lambda answers: [{"data": TASK, "annotations": list(map(studio, answers))}],
        lambda answers: [{"fields": ASKED, "responses": {"a": [{"value": a} for a in answers]}}],
    ],
    ids=["rows", "one id", "own ids", "list", "Label Studio", "Argilla"],
)
@pytest.mark.parametrize(
    ("answers", "verdict"),
    [(["", "reject", "reject"], True), (["", "reject"], True), (["reject", "", ""], False)],
)
def test_the_majority_decides_and_a_tie_has_an_answer(lay_out, answers, verdict):
    reading = read(*lay_out(answers))
    assert {(bool(q.answers), q.unanswerable) for q in reading.questions} == {
        (verdict, not verdict)
    }
    assert any("labellers disagree" in note for note in reading.notes)


@pytest.mark.parametrize("flagged", [True, False])
def test_squads_twins_are_scored_as_published_and_trained_on_one_verdict(tmp_path, flagged):
    rows = [
        ASKED
        | {"id": n, "answers": {"text": texts, "answer_start": [8] * len(texts)}}
        | ({"is_impossible": not texts} if flagged else {})
        for n, texts in enumerate([["reject"], []])
    ]
    assert trained(read(*rows)) == [REJECT, []]
    other = {"question": "Who?", "context": "Ada did.", "answer": "Ada"}
    for name, content in (("train.json", rows), ("dev.json", [other])):
        (tmp_path / name).write_text(json.dumps(content))
    config = DataConfig(train=str(tmp_path / "train.json"), validation=str(tmp_path / "dev.json"))
    notes = " ".join(prepare(config).summary["notes"])
    assert "1 have an answer, and 0 none" in notes and "trained as unanswerable" not in notes


@pytest.mark.parametrize("nothing", ["null", "NaN", "[]", '[{"text": null}]'])
def test_a_null_prediction_is_no_answer(tmp_path, nothing):
    (tmp_path / "gold.csv").write_text("id,question,context,answer\n1,?,In 1964,1964\n2,?,In,\n")
    (tmp_path / "a.json").write_text(f'{{"1": 1964, "2": {nothing}}}')
    assert qatune.evaluate(tmp_path / "gold.csv", tmp_path / "a.json").em == 100
