"""Scripts without spaces: which rule scores them, and how a word reader cuts them."""

import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from qa_models.data.batching.corpus import Corpus, tokenise_words
from qa_models.data.batching.padding import padded_windows
from qa_models.data.examples.questions import Answer, Question
from qa_models.data.tokenization import words
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.vectors import Vectors
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.dataset.sources import read_questions
from qa_models.scoring import languages
from qa_models.scoring.languages import with_languages
from qa_models.scoring.seen import Seen
from tests.support.paths import STORED

TEXTS = {
    "": ("When did the mill open?", "The mill by the river opened in 1901."),
    "zh": ("图书馆是哪一年开放的？", "镇上的图书馆于1901年开放。"),
    "ja": ("図書館はいつ開館しましたか。", "町の図書館は1901年に開館した。"),
    "ko": ("도서관은 언제 열었나?", "마을의 도서관은 1901년에 문을 열었다."),
    "th": ("ห้องสมุดเปิดเมื่อใด", "ห้องสมุดของเมืองเปิดในปี1901"),
}


def languages_of(*pairs):
    return [q.language for q in with_languages([Question("", *pair) for pair in pairs])]


def pieces(text, *version):
    return [text[start:end] for start, end in words.tokenize(text, *version)]


@pytest.fixture
def korean(inputs):
    return str(inputs / "faults/korean-particles.csv")


@pytest.mark.parametrize(
    ("language", "question", "context"),
    [
        *((language, *pair) for language, pair in TEXTS.items()),
        ("th", "ຫ້ອງສະໝຸດເປີດເມື່ອໃດ", "ຫ້ອງສະໝຸດເປີດໃນປີ 1901"),
        ("th", "តើបណ្ណាល័យបើកនៅពេលណា", "បណ្ណាល័យបើកនៅឆ្នាំ 1901"),
        ("th", "စာကြည့်တိုက် ဘယ်တော့ဖွင့်သလဲ", "စာကြည့်တိုက်ကို 1901 ခုနှစ်တွင် ဖွင့်သည်"),
        ("", "Когда открылась мельница?", "Мельница открылась в 1901 году."),
        ("", "Who taught in 曲阜?", "Confucius (孔子) taught in Qufu (曲阜)."),
        ("ko", "Google Cloud Platform은 언제 나왔나?", "Google Cloud Platform은 2008년에 나왔다."),
        ("ko", "헌법은 언제 제정되었나?", "大韓民國 憲法은 1948年에 制定되었다."),
        ("zh", "宇多田ヒカル是谁？", "宇多田ヒカル是日本的女歌手。"),
        ("zh", TEXTS[""][0], TEXTS["zh"][1]),  # the answer is in the context's language
        ("", TEXTS["zh"][0], TEXTS[""][1]),
        ("ko", TEXTS["ko"][0], "1901-03-02"),
    ],
)
def test_the_script_chooses_the_rule(language, question, context):
    assert languages_of((question, context)) == [language]


@given(st.lists(st.sampled_from(sorted(TEXTS)), min_size=1, max_size=8))
def test_each_question_of_a_mixed_file_has_its_own_rule(languages):
    assert languages_of(*(TEXTS[language] for language in languages)) == languages


@pytest.mark.parametrize(
    ("language", "question", "context"),
    [
        ("ko", "npm install은 무엇을 읽나?", "npm install 명령은 package.json을 읽는다."),
        ("ja", "所在地はどこですか。", "東京都新宿区西新宿二丁目"),
        ("ja", "東京都庁舎所在地は？", "東京都新宿区西新宿二丁目"),
        ("ko", "1901?", "1901, 1902"),
        ("", "Where is 北京大学图书馆?", "北京大学图书馆 stands in Beijing, by a lake."),
    ],
)
def test_a_doubtful_question_follows_its_file(language, question, context):
    assert languages_of(*[TEXTS[language]] * 2, (question, context)) == [language] * 3


def test_a_mixed_file_names_each_rule():
    rows = [
        {"id": language or "en", "question": question, "context": context, "answer": "1901"}
        for language, (question, context) in TEXTS.items()
    ]
    answers = {"en": "in 1901", "zh": "1901年", "ja": "1901年", "ko": "1901년에", "th": "ปี1901"}
    scores = qatune.evaluate(rows, answers)
    assert scores.f1 == pytest.approx(100 * (2 / 3 + 2 / 3 + 8 / 9 + 0.8 + 0.8) / 5)
    assert scores.rule == "SQuAD, MLQA (zh), JSQuAD (ja), KorQuAD (ko) and MKQA (th)"


def test_korean_is_scored_by_korquads_rule_unless_another_is_named(korean):
    answers = korean.replace(".csv", ".pred.json")
    scores = qatune.evaluate(korean, answers)
    assert (round(scores.f1, 2), scores.rule, scores.notes) == (90.91, "KorQuAD (ko)", [])
    scores = qatune.evaluate(korean, answers, language="SQuAD")
    assert (scores.f1, scores.rule) == (0, "SQuAD")


@pytest.mark.parametrize(("name", "language"), [("zh", "zh"), ("en", ""), ("de", "")])
def test_all_of_xquad_has_its_languages_rule(public_data, name, language):
    questions = read_questions(str(public_data / f"xquad/xquad.{name}.json.gz"))
    assert {question.language for question in questions} == {language}


@pytest.mark.parametrize(
    ("context", "answer"),
    [
        ("도서관은 1901년에 열었다.", "1901년"),
        ("도서관은 1901년에 열었다.", "1901"),
        ("그는 NASA에서 일했다.", "NASA"),
        ("서울에서 태어났다.", "서울"),
        ("\u1109\u1165\u110b\u116e\u11af\u110b\u1166", "\u1109\u1165\u110b\u116e\u11af"),  # as jamo
        ("サーバー2台がある。", "2台"),
        ("ユーザーIDを使う。", "ID"),
        ("ห้องสมุดเปิดในปี1901", "ห้องสมุด"),
        ("ལྷ་སའི་གྲོང", "ལྷ་ས"),
    ],
)
def test_an_answer_is_whole_tokens(context, answer):
    tokens, _ = tokenise_words([Question("", "?", context, (Answer(answer, None),))])
    first, last = tokens.answers[0]
    span = words.widen_span(context, tokens.offsets[first, 0], tokens.offsets[last, 1])
    assert context[slice(*span)] == answer


@pytest.mark.parametrize(
    ("asked", "context"),
    [
        ("비가", "비가 왔다. 문을 열었다."),
        ("大雨", "下了大雨。门开了。"),
        ("雨", "雨が降った。扉が開く。"),
    ],
)
@pytest.mark.parametrize("version", words.VERSIONS)
def test_the_sentence_that_matches_the_question_stands_out(asked, context, version):
    question = Question("", asked, context)
    corpus = Corpus.of([question], Lexicon([], Vectors.none(), version))
    row = np.zeros(1, int)
    share = padded_windows(corpus, row, row, 400, 64)["context_match"][0, :, 5]
    last = corpus.tokens.contexts[0, 1] - 1
    assert (share[0], share[last]) == (1, 1 if version == 1 else 0)


@given(st.text(st.characters(max_codepoint=0xDFF) | st.sampled_from("as1.,'’ ")))
def test_scripts_with_spaces_are_cut_as_they_always_were(text):
    text = text.replace("\u02ea", "").replace("\u02eb", "")  # Bopomofo's tone marks
    assert words.tokenize(text) == words.tokenize(text, 1)


@pytest.mark.parametrize(("version", "rule", "length"), [(1, "SQuAD", 1), (2, "KorQuAD (ko)", 2)])
def test_an_earlier_run_keeps_its_tokens_and_its_validation_rule(korean, version, rule, length):
    config = DataConfig(train=korean, validation=0.25, test=korean, version=version)
    data = prepare(config)
    first, last = data.train.tokens.answers[0]
    assert (data.summary["rule"], last - first + 1) == (rule, length)
    assert data.vocabulary().tokenizer == version
    assert {q.language for q in data.validation_questions} == {"squad" if version == 1 else "ko"}
    assert {q.language for q in config.test_set(Seen())[0].questions} == {"ko"}


@pytest.mark.parametrize("stored", ["format-1/best", "export-words"])
def test_a_stored_model_keeps_its_tokenizer(stored):
    question, context = TEXTS["ko"]
    answers = qatune.load_model(STORED / stored).answer(question, context, top_k=9)
    edges = {edge for span in words.tokenize(context, 1) for edge in span}
    assert pieces(context, 1)[:3] == ["마을의", "도서관은", "1901년에"]
    assert {edge for each in answers for edge in (each.start, each.end)} <= edges


def test_training_from_a_stored_model_keeps_its_tokenizer(korean):
    start = str(STORED / "format-1/best")
    base = prepare(DataConfig(train=korean, validation=0.25), [start])
    data = type(base)(base.folder, start)
    assert (base.word_tokenizer, data.word_tokenizer) == (2, 1)
    assert data.train.tokens.contexts[0, 1] == 8
    assert json.loads(data.vocabulary().files()["words.json"])["tokenizer"] == 1


def test_an_unknown_tokenizer_is_refused(tmp_path):
    model = shutil.copytree(STORED / "format-1/best", tmp_path / "model")
    listed = json.loads((model / "words.json").read_text())
    (model / "words.json").write_text(json.dumps(listed | {"tokenizer": 9}))
    with pytest.raises(qatune.InputError, match=r"words\.json.*no word tokenizer 9"):
        qatune.load_model(model)


@pytest.mark.parametrize(("german", "is_english"), [(0, True), (1, True), (3, False), (10, False)])
def test_data_with_a_real_share_of_foreign_questions_is_not_english(german, is_english):
    ours = Question("a", "Who built it?", "The bridge and the mill were built by Finch. " * 5, ())
    theirs = Question("b", "Wer baute sie?", "Die Brücke wurde von Finch gebaut. " * 6, ())
    assert languages.is_english([theirs] * german + [ours] * (10 - german)) == is_english
