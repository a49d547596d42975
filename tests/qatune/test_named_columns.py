"""A spec's `columns` and `language` hold for its training, validation and test data alike."""

import pytest

import qatune
from tests.commands import tiny


def test_one_file_scores_the_same_as_validation_and_as_test(tmp_path):
    file = tmp_path / "fragen.csv"
    file.write_text(
        "Frage;Absatz;Antwort\nWo?;Die „Fähre“ liegt in Osk.;die Fähre liegt\n"
        "Wer?;Der „Müller“ kam.;der „müller“ kam\n",
        encoding="utf-8",
    )
    columns = {"question": "Frage", "context": "Absatz", "answer": "Antwort"}
    data = dict.fromkeys(("train", "validation", "test"), str(file))
    spec = tiny(data=data | {"columns": columns, "language": "de"}, train={"steps": 2})
    result = qatune.train(spec, tmp_path / "model")
    answers = qatune.predict(result.folder, file, columns=columns)
    scores = qatune.evaluate(file, answers, columns=columns, language="de")
    assert result.validation["f1"] == pytest.approx(result.test["f1"]) == scores.f1
    assert qatune.check(result.folder / "spec.yaml").spec.data.language == "de"
