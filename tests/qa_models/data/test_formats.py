"""The same questions in every form that users have them in."""

import csv
import gzip
import io
import json
import re
import unicodedata
import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from qa_models import InputError
from qa_models.data.batching.corpus import tokenise_words
from qa_models.data.examples.questions import Answer, Question, locate
from qa_models.data.examples.repairs import repair
from qa_models.data.files import local
from qa_models.data.schema import layouts
from qa_models.data.tokenization import words
from qa_models.dataset.sources import read_questions
from tests.support.commands import qatune as run_command

CONTEXT = 'The café, "Zoë\'s"; opened\nin 1851.'
QUESTIONS = [
    Question("1", "When did it open?", CONTEXT, (Answer("1851", 29),)),
    Question("2", "What opened?", CONTEXT, (Answer("The café", 0),)),
    Question("3", "Who closed it?", CONTEXT, unanswerable=True),
]
ROWS = [layouts.to_row(question) for question in QUESTIONS]


def sheet(separator=",", header=("id", "question", "context", "answer", "answer_start"), above=""):
    text = io.StringIO(above)
    text.seek(len(above))
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(header)
    for q in QUESTIONS:
        answer = (q.answers[0].text, q.answers[0].start) if q.answers else ("", "")
        writer.writerow([q.id, q.question, q.context, *answer])
    return text.getvalue()


def qas(entry):
    return [{"question": q.question} | entry(q) for q in QUESTIONS]


def exported(q):
    answers = [{"text": a.text, "answer_start": a.start} for a in q.answers or QUESTIONS[0].answers]
    return {"id": int(q.id), "answers": answers, "is_impossible": q.unanswerable}


def mrqa(q):
    spans = [
        {"text": a.text.lower(), "char_spans": [[a.start, a.start + len(a.text) - 1]]}
        for a in q.answers
    ]
    return {"qid": q.id, "detected_answers": spans, "answers": [a.text for a in q.answers]}


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


SQUAD = {"data": [{"paragraphs": [{"context": CONTEXT, "qas": qas(exported)}]}]}
TEXTS = {
    "squad.json": json.dumps(SQUAD, indent=1, ensure_ascii=False),
    "rows.jsonl": lines(*ROWS),
    "rows-named-wrongly.json": lines(*ROWS) + "\n\n",
    "array.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"data": ROWS}),
    "mrqa.jsonl": lines({"header": {"dataset": "x"}}, {"context": CONTEXT, "qas": qas(mrqa)}),
    "plain.csv": sheet(),
    "tabs.tsv": sheet("\t"),
    "excel.txt": sheet("\t", (" ID", "Question ", "CONTEXT", "Answer Text", "Answer start")),
    "titled.csv": sheet(";", above="sep=;\n[Spring] batch;;\n;;\n") + ";;;;\n\n",
    "pandas.csv": pd.DataFrame(ROWS).to_csv(),
    "arrays.csv": pd.read_parquet(io.BytesIO(pd.DataFrame(ROWS).to_parquet())).to_csv(),
    "flattened.csv": pd.json_normalize(ROWS).to_csv(index=False),
    "gaps.csv": pd.read_csv(io.StringIO(sheet())).to_csv(index=False),
}
SAVED = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_questions(str(tmp_path / name))


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_every_form_gives_the_same_questions(tmp_path, name, saved):
    found = read(tmp_path, name + ".gz" * (saved == "gzip"), SAVED[saved](TEXTS[name]))
    if saved == "windows" and "json" not in name:  # a line end inside a cell is the user's text
        context = CONTEXT.replace("\n", "\r\n")
        assert found == [replace(question, context=context) for question in QUESTIONS]
        assert locate(found[0]).start == 30
    else:
        assert found == QUESTIONS


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet(tmp_path, pack):
    assert read(tmp_path, "rows", pack(pd.DataFrame(ROWS).to_parquet())) == QUESTIONS


def workbook():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in ("[Content_Types].xml", "xl/workbook.xml"):
            archive.writestr(name, "")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sheet().encode("cp1252"), "is not UTF-8 or UTF-16 text: byte 0xe9 follows"),
        (workbook(), "the workbook is damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "is an old or a locked workbook"),
        (b"PAR1 and no more", "the Parquet file is damaged"),
        ("frage,text\na,b", "has no 'question', only 'frage', 'text'. Say which holds"),
        ("question,context\nWho?,Ada, of course", "line 2: has 3 cells, and the header has 2"),
        ('question,context\nWho?,"Ada\nWhen?,1851', "line 2: a cell opens a double quote"),
        ('question,context\nWho?,"A\nda"\nWhen?,', "line 4: its context is empty"),
        ("question,context,answer,Answers\n", "line 1: two columns give the answer,"),
        ("question,context,answer,answer_start\na,b,b,1.234", "line 2: answer_start must be"),
        (f"question,context\na,{'b' * 1_000_001}", "line 2: the context has 1,000,001 characters"),
        ("question,context\n", "holds no questions"),
        ("", "holds no questions"),
    ],
    ids=range(13),
)
def test_what_cannot_be_read_names_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=re.escape(f"d.csv: {message}")):
        read(tmp_path, "d.csv", content)


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(local.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 16 GB"):
        read_questions(str(tmp_path / "huge.json"))
    monkeypatch.setattr(local, "MAX_DOCUMENT_BYTES", 1000)
    with pytest.raises(InputError, match="Save it as JSON Lines"):
        read(tmp_path, "packed.json.gz", gzip.compress(b"[" + b" " * 2000 + b"]"))


cells = st.text(st.characters(codec="utf-8", exclude_characters="\r\0"), min_size=1).filter(
    str.strip
)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_a_spreadsheet(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("question", "context"), *rows])
    found = read(tmp_path_factory.mktemp("sheet"), "d.csv", text.getvalue())
    assert [(question.question, question.context) for question in found] == rows


def test_the_data_command_counts_and_repairs(inputs, tmp_path):
    out = tmp_path / "rows.jsonl"
    done = run_command("data", inputs / "shifted-offsets.json", "--out", out, "--format", "json")
    figures = json.loads(done.stdout)
    assert [figures[name] for name in ("questions", "repaired", "unusable")] == [7, 5, 1]
    assert "left out: absent" in done.stderr
    starts = [[answer.start for answer in q.answers] for q in read_questions(str(out))]
    assert starts == [[51], [44], [27], [27], [], [34]]
    assert qatune.inspect_data(out)["repaired"] == 0


def test_a_spreadsheet_without_offsets(inputs, tmp_path):
    found = repair(read_questions(str(inputs / "spreadsheet.csv"))).usable
    assert [q.answers for q in found] == [
        (Answer("two-year", 17),),
        (Answer("the café manager", 22),),
    ]
    (tmp_path / "v.vec").write_text("2 1\nthe 1 \ncafe 2 \n")
    figures = qatune.inspect_data(inputs / "spreadsheet.csv", vectors=tmp_path / "v.vec")
    assert figures["vector_coverage"]["tokens"] == pytest.approx(100 * 4 / 31)


def test_answers_at_the_edges_and_inside_a_word_are_kept(inputs):
    questions = read_questions(str(inputs / "edges.jsonl"))
    tokens, _ = tokenise_words(questions)
    assert tokens.answers[0, 0] == 0
    assert tokens.answers[1, 1] == tokens.contexts[1, 1] - 1
    start, end = tokens.offsets[tokens.contexts[2, 0] + tokens.answers[2, 0]]
    assert questions[2].context[start:end] == "1990s"


def test_what_a_sheet_could_be_misread_as(tmp_path):
    tabs = 'question\tcontext\tanswer\na\t"Stop, he said.\tStop\nb\tIt is 12"\t12\n'
    assert [q.context for q in read(tmp_path, "a.tsv", tabs)] == ['"Stop, he said.', 'It is 12"']
    listed, cut = read(
        tmp_path,
        "b.csv",
        "question_id,id,question,context,answers,answer_start\n"
        "1,d,a,Denver Broncos,['Denver Broncos' 'Broncos'],[0 7]\n2,d,b,Denver Bro",
    )
    assert listed.answers == (Answer("Denver Broncos", 0), Answer("Broncos", 7))
    assert (cut.id, cut.answers, cut.unanswerable) == ("2", (), False)
    assert qatune.evaluate(tmp_path / "b.csv", {"1": "Broncos"}).em == 100
    (gap,) = read(tmp_path, "c.csv.jsonl", '{"question": "a", "context": "nan", "answer": NaN}')
    assert gap.unanswerable


def test_a_missing_offset_prefers_whole_words():
    assert locate(Question("", "?", "start the art", (Answer("art", None),))).start == 10
    assert locate(Question("", "?", "in 2\xa0years", (Answer("2 years", None),))).start == 3
    assert locate(Question("", "?", "It is known", (Answer("no", None),))) is None
    assert locate(Question("", "?", "在北京市", (Answer("北京", None),))).start == 1


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC"), ("NFD", "NFD")])
def test_accents_in_either_form(forms):
    context, answer = map(unicodedata.normalize, forms, ["Né à Besançon, il y vécut", "Besançon"])
    question = Question("", "Où ?", context, (Answer(answer, 5),))
    tokens, _ = tokenise_words([question])
    assert tokens.answers.tolist() == [[2, 2]]
    assert words.normalised(context[slice(*tokens.offsets[2])]) == "Besançon"


@pytest.mark.slow
def test_all_of_squad_is_usable(public_data):
    """One of its questions has over 25,000 characters."""
    repairs = repair(read_questions(str(public_data / "squad/train-v1.1.json.gz")))
    assert len(repairs.usable) == 87_599


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_xquad_keeps_exact_offsets(public_data, form):
    for path in sorted((public_data / "xquad").glob("*.json*")):
        questions = [
            Question(q.id, q.question, unicodedata.normalize(form, q.context), q.answers)
            for q in read_questions(str(path))
        ]
        repairs = repair(questions)
        tokens, _ = tokenise_words(repairs.usable)
        ends = tokens.offsets[tokens.contexts[:, :1] + tokens.answers]
        exact = [
            q.context[start:end] == q.answers[0].text
            for q, start, end in zip(repairs.usable, ends[:, 0, 0], ends[:, 1, 1], strict=True)
        ]
        assert (len(questions), repairs.unusable) == (1190, [])
        assert sum(exact) > 0.97 * 1190, path  # the others begin or end inside a word


def test_the_only_file_of_a_zip_is_known_by_its_own_extension(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("rows.csv", sheet(above="[Exported from the help desk]\n"))
    (tmp_path / "rows.csv").write_text(sheet())
    zipped, plain = (read_questions(str(tmp_path / name)) for name in ("export.zip", "rows.csv"))
    assert list(zipped) == list(plain)
