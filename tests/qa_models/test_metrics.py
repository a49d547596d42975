import pytest

import qatune
from qa_models.data.questions import Answer, Question
from qa_models.metrics import score_answer


@pytest.mark.parametrize(
    ("prediction", "golds", "em", "f1"),
    [
        ("The Eiffel Tower.", ["eiffel  tower"], 1, 1),
        ("tower of Paris", ["Eiffel Tower", "Paris"], 0, 0.5),
        ("red red", ["red"], 0, 2 / 3),
        ("", ["red"], 0, 0),
    ],
)
def test_one_answer(prediction, golds, em, f1):
    question = Question("q", "?", "", tuple(Answer(gold, 0) for gold in golds))
    assert score_answer(question, prediction) == pytest.approx((em, f1))


@pytest.mark.parametrize(
    ("system", "em", "f1", "missing"),
    [
        ("v1.1-bert-ensemble", 86.2062, 92.1956, 0),
        ("v1.1-match-lstm", 67.6348, 76.7556, 0),
        ("v1.1-logistic-regression", 40.1419, 50.9815, 13),
        ("v2.0-bert-single", 78.7417, 81.7753, 0),
    ],
)
def test_published_scores(public_data, system, em, f1, missing):
    (predictions,) = (public_data / "predictions").glob(f"{system}*")
    scores = qatune.evaluate(public_data / f"squad/dev-{system[:4]}.json.gz", predictions)
    assert (round(scores.em, 4), round(scores.f1, 4), scores.missing) == (em, f1, missing)
