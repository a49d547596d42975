"""Exports, run by the real ONNX Runtime."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from tokenizers import Tokenizer

import qatune
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.subwords import PretrainedTokenizer
from qa_models.data.tokenization.vectors import Vectors
from qa_models.inference.answers import context_logits
from qa_models.inference.trained_model import TrainedModel
from qa_models.readers.registry import READERS
from tests.support import commands
from tests.support.encoders import FAMILIES, save_encoder

QUESTIONS = [
    *synthetic.read("synthetic:other:5"),
    Question("one word", "?", "Yes"),
    Question("windows", "Who wrote [SEP] 東京?", "Ada wrote it in 1851, near 東京. " * 30),
]
WORD_READERS = [
    {"name": "baseline", "layers": 2},
    {"name": "bidaf", "char_filters": 8, "highway_layers": 1, "vector_match": True},
    {"name": "bidaf", "coattention": True, "self_attention": True, "hops": 2, "narrow_flow": True},
    {"name": "qanet", "blocks": 1, "kernel": 4, "passes": 2},
    {"name": "transformer", "modelling_blocks": 1},
    {"name": "transformer", "join": "stacked", "positions": "rotary", "modelling_blocks": 0},
]


def untrained(settings):
    torch.manual_seed(0)
    config = READERS[settings["name"]](**{"hidden_size": 20, "window": 64} | settings)
    return TrainedModel(config, config.build(48), Lexicon(["the", "in"], Vectors.none()))


def of_encoder(folder):
    torch.manual_seed(0)
    config = READERS["pretrained"](encoder=str(folder), window=64, max_question=16)
    return TrainedModel(config, config.build(0), PretrainedTokenizer(folder))


def logits(model):
    found = dict(context_logits(model.reader, model.config, Corpus.of(QUESTIONS, model.vocabulary)))
    return np.concatenate([found[number] for number in range(len(QUESTIONS))])


def assert_exports_exactly(model, folder):
    result = qatune.export_onnx(model, folder)
    assert (result.changed, result.questions) == (0, 24)
    np.testing.assert_allclose(logits(qatune.load_model(folder)), logits(model), atol=1e-4)


def test_every_reader_is_covered():
    assert {each["name"] for each in WORD_READERS} | {"pretrained"} == set(READERS)


@pytest.mark.parametrize("settings", WORD_READERS, ids=lambda s: "-".join(map(str, s.values())))
def test_a_word_reader_gives_the_same_logits(settings, tmp_path):
    assert_exports_exactly(untrained(settings), tmp_path / "onnx")


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", *FAMILIES])
@pytest.mark.slow
def test_an_encoder_gives_the_same_logits(kind, tmp_path):
    (tmp_path / kind).mkdir()
    assert_exports_exactly(of_encoder(save_encoder(tmp_path / kind, kind)), tmp_path / "onnx")


@pytest.mark.parametrize("kind", ["encoder", "words"])
def test_int8_stays_close_and_does_not_depend_on_the_other_rows(kind, encoder, tmp_path):
    model = of_encoder(encoder) if kind == "encoder" else untrained(WORD_READERS[4])
    with pytest.warns(UserWarning, match="made-up questions"):
        qatune.export_onnx(model, tmp_path / "onnx", int8=True)
    graph = (tmp_path / "onnx/model.onnx").read_bytes()
    assert b"MatMulInteger" in graph and b"MultiHeadAttention" in graph
    exported = qatune.load_model(tmp_path / "onnx")
    assert 0 < np.abs(logits(exported) - logits(model)).max() < 0.05
    alone = [exported.answer(each.question, each.context).score for each in QUESTIONS]
    assert [each.score for each in exported.answer_all(QUESTIONS)] == pytest.approx(alone, abs=1e-5)


@pytest.fixture(scope="module")
def stored(inputs):
    return inputs.parent / "stored/pretrained"


@pytest.fixture(scope="module")
def export(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "onnx"
    qatune.export_onnx(stored, folder)
    return folder


def test_the_command_reports_answers_time_and_size(stored, tmp_path, capfd):
    from qatune.cli.main import main

    flags = ["--onnx", str(tmp_path / "onnx"), "--data", "synthetic:test:9", "--format", "json"]
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(stored), *flags])
    report = json.loads(capfd.readouterr().out)
    assert (report["questions"], report["changed"]) == (9, 0)
    assert report["model"]["f1"] == report["export"]["f1"] is not None
    assert report["export"]["bytes"] == sum(p.stat().st_size for p in tmp_path.glob("onnx/*"))
    assert report["export"]["milliseconds"] > 0


def test_an_export_predicts_without_torch(stored, export):
    hidden = ("torch", "transformers", "onnx", "ray", "optuna", "datasets")
    answers = commands.qatune_json("predict", export, "synthetic:test:9", without=hidden)
    assert answers == qatune.predict(stored, "synthetic:test:9", warn=print)


def test_the_graph_has_the_documented_inputs(export):
    session = onnxruntime.InferenceSession(export / "model.onnx")
    assert {each.name: each.shape for each in session.get_inputs()} == {
        "context": ["windows", "context_length"],
        "context_mask": ["windows", "context_length"],
        "question": ["windows", "question_length"],
        "question_mask": ["windows", "question_length"],
    }
    assert [each.name for each in session.get_outputs()] == ["logits"]


def test_the_documented_steps_answer_without_qatune(stored, export):
    tokenizer = Tokenizer.from_file(str(export / "tokenizer.json"))
    session = onnxruntime.InferenceSession(export / "model.onnx")
    longest = json.loads((export / "export.json").read_text())["model"]["max_answer"]
    for asked in QUESTIONS[:3]:
        texts = {"question": asked.question, "context": asked.context}
        split = {n: tokenizer.encode(text, add_special_tokens=False) for n, text in texts.items()}
        ids = {name: np.array([each.ids]) for name, each in split.items()}
        masks = {f"{name}_mask": np.ones_like(each, bool) for name, each in ids.items()}
        start, end = session.run(["logits"], ids | masks)[0][0].T
        spans = [(a, b) for a in range(len(start)) for b in range(a, min(a + longest, len(end)))]
        best = max(start[first] + end[last] for first, last in spans)
        assert qatune.load_model(stored).answer(**texts).score == pytest.approx(best, abs=1e-4)


def test_only_an_export_is_replaced_and_nothing_is_exported_twice(stored, export, tmp_path):
    with pytest.raises(qatune.InputError, match="never overwritten"):
        qatune.export_onnx(stored, stored)
    earlier = shutil.copytree(export, tmp_path / "earlier")
    assert qatune.export_onnx(stored, earlier, data="synthetic:test:2").changed == 0
    with pytest.raises(qatune.InputError, match="an export already"):
        qatune.export_onnx(export, tmp_path / "again")


def test_a_graph_that_computes_something_else_is_refused(tmp_path):
    model = untrained(WORD_READERS[0])
    model.reader.register_forward_hook(lambda _, given, out: out + len(given[0].context))
    with pytest.raises(qatune.InputError, match="logits are up to 2 off"):
        qatune.export_onnx(model, tmp_path / "onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "export.json"])
def test_a_damaged_file_is_named(name, export, tmp_path):
    copy = shutil.copytree(export, tmp_path / "copy")
    (copy / name).write_text('{"format": 1}')
    with pytest.raises(qatune.InputError, match=f"{name}: is .*damaged"):
        qatune.load_model(copy)
