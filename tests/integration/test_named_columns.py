"""A spec's `columns` and `language` hold for its training, validation and test data alike."""

import pytest

import qatune
from tests.support.commands import tiny


def test_validation_and_test_are_scored_as_evaluate_scores_them(tmp_path):
    data = {role: str(tmp_path / f"{role}.csv") for role in ("train", "validation", "test")}
    for role in data:
        (tmp_path / f"{role}.csv").write_text(
            f"Frage;Absatz;Antwort\nWo {role}?;Die „Fähre“ liegt in Osk.;die Fähre liegt\n"
            f"Wer {role}?;Der „Müller“ kam.;der „müller“ kam\n",
            encoding="utf-8",
        )
    columns = {"question": "Frage", "context": "Absatz", "answer": "Antwort"}
    spec = tiny(data=data | {"columns": columns, "language": "de"}, train={"steps": 2})
    result = qatune.train(spec, tmp_path / "model")
    for role in ("validation", "test"):
        answers = qatune.predict(result.folder, data[role], columns=columns)
        scores = qatune.evaluate(data[role], answers, columns=columns, language="de")
        assert getattr(result, role)["f1"] == pytest.approx(scores.f1)
    assert qatune.check(result.folder / "spec.yaml").spec.data.language == "de"
