import pytest

import qatune
from qa_models.data.examples.questions import Answer, Question
from qa_models.scoring.languages import language_code
from qa_models.scoring.metrics import score_answer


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


@pytest.mark.parametrize(
    ("language", "prediction", "gold", "em", "f1"),
    [
        ("", "“Osk”", "Osk", 0, 0),
        ("en", "the “Osk”", "Osk", 1, 1),
        ("es", "¿La casa?", "una casa", 1, 1),
        ("vi", "những con mèo", "con chó", 0, 0.5),
        ("ar", "الكتاب", "كتاب", 1, 1),
        ("hi", "दिल्ली।", "दिल्ली", 1, 1),
        ("zh", "教师数学 the", "数学教师", 0, 8 / 9),
        ("zh-cmrc", "教师数学", "数学教师", 0, 0.5),  # only the longest shared stretch counts
        ("zh-cmrc", "《约50%》", "约50", 0, 0.8),
        ("ja", "東京都。", "東京都", 1, 1),
        ("ja", "「東京」", "東京", 0, 2 / 3),
        ("ko", "《서울》 시", "서울시", 0, 1),
        ("th", "ปี 1901.", "ปี1901", 1, 1),
        ("th", "ในปี", "ปี", 0, 2 / 3),
    ],
)
def test_each_language_has_its_benchmarks_rules(language, prediction, gold, em, f1):
    question = Question("q", "?", "", (Answer(gold, 0),), language=language)
    assert score_answer(question, prediction) == pytest.approx((em, f1))


def test_a_language_may_be_named_as_people_do():
    names = ("de-DE", "zh_CN", "Chinese", "Chinese (Simplified)", "en_US.UTF-8", "CMRC", "日本語")
    assert [language_code(name) for name in names] == [
        "de",
        "zh",
        "zh",
        "zh",
        "en",
        "zh-cmrc",
        "ja",
    ]
    with pytest.raises(ValueError, match="suit any language with spaces"):
        language_code("fr")
