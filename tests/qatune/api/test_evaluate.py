"""`evaluate`: the files that it takes, its warnings, and the data's language."""

import json

import pytest

import qatune
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.dataset.sources import read_questions
from qa_models.scoring import languages
from qa_models.scoring.seen import Seen
from qatune.cli.main import main


@pytest.fixture
def exports(inputs):
    return inputs / "exports"


@pytest.mark.parametrize("name", ["pred-abn.json", "nbest.json", "pred-hf-list.json", "sheet.csv"])
def test_each_form_of_predictions(exports, name):
    scores = qatune.evaluate(exports / "sheet.csv", exports / name)
    assert (scores.em, scores.f1, scores.notes) == (100, 100, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": -3.5}', "If these are null odds"),
        ('[{"answer": "Osk", "score": 0.9}]', "holds only 'answer', 'score'"),
        ('{"id": 1, "answer": "a"}\n{"id": 1, "answer": "b"}', "line 2: id 1 has a second"),
    ],
)
def test_what_holds_no_predictions_is_refused(exports, tmp_path, content, message):
    (tmp_path / "p.json").write_text(content)
    with pytest.raises(qatune.InputError, match=message):
        qatune.evaluate(exports / "sheet.csv", tmp_path / "p.json")


@pytest.mark.parametrize("null", ["null", "NULL", "NA", "nan", "None", r"\N"])
def test_a_null_in_a_table_is_no_answer_unless_the_context_has_that_word(null, tmp_path):
    rows = [
        {"id": 1, "question": "Why?", "context": "Nancy annulled it.", "answer": ""},
        {"id": 2, "question": "What?", "context": f"It returns {null} here.", "answer": null},
    ]
    (tmp_path / "p.csv").write_text(f"id,prediction\n1,{null}\n2,{null}\n")
    assert qatune.evaluate(rows, tmp_path / "p.csv").f1 == 100


def test_ids_that_do_not_match_are_warned_of(exports, capsys):
    files = [str(exports / name) for name in ("sheet.csv", "de.pred.json")]
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", *files, "--format", "json"])
    said = capsys.readouterr()
    assert [json.loads(said.out)[key] for key in ("missing", "unknown")] == [3, 2]
    assert "3 of 3 questions have no prediction" in said.err
    assert "2 of 2 predictions have no question, such as id 'd1'" in said.err


@pytest.mark.parametrize(
    ("name", "language", "em", "f1"),
    [("zh", "zh-CN", 50, 93.75), ("ko", "ko", 0, 90.91), ("de", "DE", 100, 100)],
)
def test_a_named_language_has_its_own_rules(exports, name, language, em, f1):
    files = exports / f"{name}.json", exports / f"{name}.pred.json"
    scores = qatune.evaluate(*files, language=language)
    assert (scores.em, round(scores.f1, 2), scores.notes) == (em, f1, [])
    assert qatune.evaluate(*files, language="squad").f1 < f1
    assert (qatune.evaluate(*files) == scores) == (name != "de")  # German has no script of its own


def test_a_language_without_rules_is_refused(exports):
    with pytest.raises(qatune.InputError, match="no published rules for 'xx', only for en, ar"):
        qatune.evaluate(exports / "sheet.csv", {}, language="xx")


@pytest.mark.parametrize(
    "name", ["exports/nfd-context.jsonl", "exports/case-answer.csv", "shifted-offsets.json"]
)
def test_a_file_is_the_same_as_validation_and_as_test_data(inputs, name):
    file = str(inputs / name)
    config = DataConfig(train="synthetic:a:9", validation=file, test=file, language="de")
    assert prepare(config).validation_questions == config.test_set(Seen())[0].questions


def test_either_spelling_of_an_accent_is_right(exports):
    for predictions in (exports / "nfd-context.pred.json", {"a": "René"}):
        assert qatune.evaluate(exports / "nfd-context.jsonl", predictions).em == 100


@pytest.mark.parametrize("name", ["sheet.csv", "de.json", "zh.json", "zwnj.jsonl"])
def test_an_english_model_is_warned_of_for_other_languages(exports, name):
    models = ["distilbert/distilbert-base-cased-distilled-squad", "an/unknown-model"]
    notes = languages.model_notes(read_questions(str(exports / name)), models)
    assert [languages.MULTILINGUAL_MODEL in note for note in notes] == [True] * (
        name != "sheet.csv"
    )
