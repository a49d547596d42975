"""Answering as programs need it: many rows, several answers, several passages."""

import csv
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from qa_models.data.examples import chunks, synthetic
from qa_models.data.schema import layouts
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.vectors import Vectors
from qa_models.dataset.sources import read_questions
from qa_models.inference.decoding import ranked_spans
from qa_models.inference.engine import Engine
from qa_models.onnx.runtime import ExportedModel
from qa_models.settings import WindowConfig
from qatune.cli.main import main

WORTH = ["dim", "fair", "good", "best"]  # each word's logits are its place here, from 1


class ByRank(Engine):
    """Scores a word by its rank in the lexicon, and is interrupted after so many windows."""

    batch_tokens = 1

    def __init__(self, lasts=np.inf):
        self.lasts, self.windows = lasts, 0

    def logits(self, arrays):
        if self.windows >= self.lasts:
            raise KeyboardInterrupt
        self.windows += len(arrays["context"])
        ranks = arrays["ranks"][arrays["context"]]
        return list(np.where(ranks <= len(WORTH), ranks, -9.0)[:, :, None].repeat(2, 2))


def ranker(lasts=np.inf, worth=WORTH, **options):
    config = WindowConfig(name="ranker", max_answer=1)
    return ExportedModel(config, ByRank(lasts), Lexicon(worth, Vectors.none()), **options)


def rows(count):
    return [
        {"id": f"q{n}", "question": "Which?", "context": f"=row {n} is {WORTH[n % 4]} or dim"}
        | {"answer": WORTH[n % 4]}
        for n in range(count)
    ]


def texts(found):
    return [each.answer for each in found]


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1), st.integers(1, 4))
def test_each_ranked_span_is_the_best_that_overlaps_no_earlier_one(scores, longest):
    start, end = np.array(scores, float).T
    free = [(i, j) for i in range(len(start)) for j in range(i, min(i + longest, len(start)))]
    for first, last in ranked_spans(start, end, longest):
        assert (first, last) in free
        assert start[first] + end[last] == max(start[i] + end[j] for i, j in free)
        free = [(i, j) for i, j in free if j < first or i > last]
    assert not free


def test_top_k_gives_distinct_answers_above_the_threshold():
    context = "fair best, Best and good"
    found = ranker().answer("Which?", context, top_k=3)
    assert texts(found) == ["best", "good", "fair"] == [context[p.start : p.end] for p in found]
    assert found[0] == ranker().answer("Which?", context)
    assert texts(ranker(threshold=5.0).answer("Which?", context, top_k=3)) == ["best", "good"]
    assert texts(ranker(threshold=9.0).answer("Which?", context, top_k=3)) == [""]


def test_passages_are_ranked_by_score_and_not_by_their_own_probability():
    model, passages = ranker(), ["only dim here", "good or best or good"]
    lone, rival = (model.answer("Which?", passage) for passage in passages)
    assert lone.probability > rival.probability
    found = model.answer("Which?", passages)
    assert [(p.answer, p.passage, p.context) for p in found] == [
        ("best", 1, passages[1]),
        ("dim", 0, passages[0]),
    ]
    assert found[1].probability < 0.01 < found[0].probability < rival.probability
    assert texts(model.answer("Which?", [*passages, "best"], top_k=2)) == ["best", "good"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.answer("Which?", []), "list of passages is empty"),
        (lambda m: m.answer("Which?", ["a", None]), "passage 1: the context must be text"),
        (lambda m: m.answer("Which?", ["", " "]), "all are blank"),
        (lambda m: qatune.evaluate(rows(1), "."), "is not a model folder"),
        (lambda m: qatune.evaluate(rows(1), m.answer_all(rows(1))), "row 0 holds .* and no id"),
        (
            lambda m: qatune.evaluate(rows(2), pd.DataFrame(rows(2)).drop(columns="id")),
            "row 0 holds only 'question', 'context', 'answer', and no id",
        ),
        (lambda m: m.answer("Which?", 7), "text or a list of texts"),
        (lambda m: m.answer("Which?", "a", top_k=0), "top_k"),
        (lambda m: m.answer_all([{"question": "Which?"}]), "row 0: has no 'context'"),
        (lambda m: m.answer_all("questions.csv"), "must be a list of dicts"),
        (lambda m: qatune.predict(m, pd.DataFrame([*rows(1), {"question": "?"}])), "row 1: its"),
        (lambda m: qatune.predict(m, []), "data: holds no questions"),
        (lambda m: qatune.load_model(m, stride=401), "at most 400"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(qatune.InputError, match=message):
        call(ranker())


def test_a_blank_passage_is_passed_over_and_keeps_its_number():
    found = ranker().answer("Which?", ["", "fair", " \n", "best"])
    assert [(each.answer, each.passage) for each in found] == [("best", 3), ("fair", 1)]


def test_the_command_ranks_several_passages(inputs, capsys):
    folder, passages = inputs.parent / "stored/export-words", ["It is red.", "It opened in 1851."]
    flags = [f"--passage={passage}" for passage in passages]
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(folder), "--question=When?", *flags, "--format=json"])
    wanted = qatune.load_model(folder).answer("When?", passages)
    printed = json.loads(capsys.readouterr().out)
    assert len(printed) == 2
    assert [(p["answer"], p["passage"]) for p in printed] == [(p.answer, p.passage) for p in wanted]


@pytest.mark.parametrize(
    "texts", [["--context=In 1851."], ["--passage=Red.", "--passage=In 1851."]]
)
@pytest.mark.parametrize(("limit", "warned"), [(2, 1), (3, 0)])
def test_a_cut_question_is_warned_of_once(texts, limit, warned, inputs, capsys):
    folder = inputs.parent / "stored/export-words"
    asked = ["--question=When was it", f"--max-question={limit}"]
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(folder), *asked, *texts])
    said = " ".join(capsys.readouterr().err.split())
    assert said.count("1 of 1 questions are longer than --max-question") == warned


def test_a_series_of_answers_is_scored_by_its_index():
    assert qatune.evaluate(rows(3), pd.DataFrame(rows(3)).set_index("id").answer).f1 == 100


def test_a_file_has_the_format_that_its_ending_promises(tmp_path):
    answers = qatune.predict(ranker(), rows(2), out := tmp_path / "out.jsonl")
    assert dict(pd.read_json(out, lines=True)[["id", "answer"]].values) == answers
    qatune.predict(ranker(), rows(2), out, top_k=2)
    assert qatune.evaluate(rows(2), out).f1 == qatune.evaluate(rows(2), answers).f1
    with pytest.raises(qatune.InputError, match=r"writes no \.xlsx file"):
        qatune.predict(ranker(), rows(2), tmp_path / "out.xlsx")


def as_dataset(given):
    import datasets

    return datasets.Dataset.from_list(given).with_format("numpy")


@pytest.mark.parametrize("form", [list, lambda r: pd.DataFrame(r).set_index("id"), as_dataset])
def test_rows_in_memory_are_answered_and_scored(form):
    model, data, wanted = ranker(), form(rows(6)), {row["id"]: row["answer"] for row in rows(6)}
    assert texts(model.answer_all(data)) == list(wanted.values())
    assert qatune.predict(model, data) == wanted
    assert qatune.evaluate(data, model).f1 == qatune.evaluate(data, form(rows(6))).f1 == 100
    assert qatune.evaluate(data, ranker(worth=WORTH[::-1])).f1 == pytest.approx(100 / 3)


def test_answer_all_gives_one_result_for_each_row_whatever_its_id():
    row = {"id": 1, "ask": "Which?", "meta": {"body": "good or best"}}
    columns = {"question": "ask", "context": "meta.body"}
    found = ranker().answer_all([row, row], top_k=2, columns=columns)
    assert [*map(texts, found)] == [["best", "good"]] * 2


def test_a_trained_model_answers_rows_as_it_answers_each(inputs):
    model = qatune.load_model(inputs.parent / "stored/format-1/best")
    questions = synthetic.read("synthetic:test:5")
    frame = pd.DataFrame(map(layouts.to_row, questions))
    alone = [model.answer(each.question, each.context) for each in questions]
    assert texts(model.answer_all(frame)) == texts(alone)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.json"])
@pytest.mark.parametrize("top_k", [None, 2])
def test_what_is_written_in_pieces_is_scored(name, top_k, tmp_path, monkeypatch):
    monkeypatch.setattr("qatune.io.batch.answer_files._MAX_CHUNK_ROWS", 3)
    qatune.predict(ranker(), rows(7), tmp_path / name, top_k=top_k)
    scores = qatune.evaluate(rows(7), tmp_path / name)
    assert (scores.f1, scores.unknown) == (100, 0)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_csv_has_the_score_and_the_span(tmp_path):
    qatune.predict(ranker(threshold=3.0), rows(2), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        found = [(r["answer"], r["score"], r["start"], r["end"]) for r in csv.DictReader(file)]
    assert found == [("", "2.0", "", ""), ("fair", "4.0", "10", "14")]
    assert [q.context for q in read_questions(str(tmp_path / "out.csv"))] == [
        row["context"] for row in rows(2)
    ]


def test_chunks_change_no_id_answer_or_count(tmp_path, monkeypatch):
    ids = ["7", "7", "7-2", "7", "x", "y"]
    given = [row | {"id": name} for row, name in zip(rows(6), ids, strict=True)]
    nameless = {"question": "Which " * 70, "context": "good \ud83d"}
    given = [nameless, *given, nameless, given[1], nameless]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, given)))
    whole, notes = qatune.predict(ranker(), path, warn=print), []
    assert list(whole) == [question.id for question in read_questions(str(path))]
    monkeypatch.setattr(chunks, "MAX_CHUNK_QUESTIONS", 2)
    assert [*qatune.predict(ranker(), path, max_question=64, warn=notes.append).items()] == [
        *whole.items()
    ]
    for said in ("3 of 9 questions are longer", "2 questions are renamed", "1 rows repeat"):
        assert any(said in note for note in notes)


def test_an_interrupted_predict_keeps_its_answers_and_goes_on(tmp_path):
    qatune.predict(ranker(), rows(2), out := tmp_path / "out.csv")
    earlier = out.read_bytes()
    with pytest.raises(KeyboardInterrupt), pytest.warns(UserWarning, match="keeps 5 answers"):
        qatune.predict(ranker(lasts=6), rows(8), out)  # one window names the journal
    (journal,) = tmp_path.glob("*.partial")
    assert out.read_bytes() == earlier
    assert qatune.evaluate(rows(8), journal).missing == 3

    other = replace(ranker(), threshold=99.0)
    assert set(qatune.predict(other, rows(8), out).values()) == {""}

    with journal.open("a") as file:
        file.write('{"id": "q5", "answ')
    model, changed = ranker(), [rows(1)[0] | {"context": "best"}, *rows(8)[1:]]
    with pytest.warns(UserWarning, match="holds 5 answers already"):
        answers = qatune.predict(model, changed, out)
    assert answers == qatune.predict(ranker(), changed)
    assert model.reader.windows == 1 + 4
    assert list(tmp_path.iterdir()) == [out]
