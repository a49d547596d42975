"""One suite for every reader, and for every option that changes a reader's structure."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from qa_models import InputError
from qa_models.data.batching.batches import make_batch
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Question
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.inference.answers import context_logits
from qa_models.inference.trained_model import TrainedModel
from qa_models.readers.registry import READERS
from trainables.state.config import TrainConfig, TrialConfig
from trainables.training.trainer import Trainer

VARIANTS = [
    {"name": "baseline"},
    {"name": "baseline", "cell": "lstm", "layers": 2, "word_shape": False},
    {"name": "bidaf"},
    {"name": "bidaf", "modelling_layers": 0, "cell": "gru"},
    {"name": "bidaf", "char_filters": 8, "highway_layers": 2, "modelling_layers": 2},
    {"name": "bidaf", "narrow_flow": True, "vector_match": True, "hops": 2},
    {"name": "bidaf", "coattention": True, "self_attention": True, "hops": 2},
    {"name": "pretrained"},
    {"name": "qanet", "blocks": 1},
    {"name": "qanet", "blocks": 1, "passes": 2, "kernel": 4, "survival": 0.9, "char_filters": 8},
    {"name": "transformer"},
    {"name": "transformer", "word_match": False, "blocks": 0},
    {"name": "transformer", "join": "dot", "norm": "post", "positions": "sinusoidal"},
    {"name": "transformer", "join": "multihead", "positions": "rotary", "activation": "gelu"},
    {"name": "transformer", "join": "stacked", "shared_encoder": False, "modelling_blocks": 0},
    {"name": "transformer", "skips": True, "activation": "leaky_relu", "convolutions": 1},
]
PLAIN = [{"name": "bidaf"}, {"name": "transformer"}]
TRAINED = [pytest.param(v, marks=[] if v in PLAIN else pytest.mark.slow) for v in VARIANTS]


def test_the_suite_covers_every_reader():
    assert {variant["name"] for variant in VARIANTS} == set(READERS)


@pytest.fixture(scope="module")
def small_set(encoder):
    # Only version 1 validates on training questions, which shows whether a reader can fit them.
    config = DataConfig(train="synthetic:small:24", validation="synthetic:small:24", version=1)
    return prepare(config, [encoder])


@pytest.fixture(scope="module", params=TRAINED, ids=lambda v: "-".join(map(str, v.values())))
def training(request, small_set, encoder):
    name, train = request.param["name"], TrainConfig(steps=110, batch_size=8, lr=0.012)
    size = {"encoder": encoder} if name == "pretrained" else {"hidden_size": 24}
    if name == "pretrained":  # its weights are random, and it has no word-match features
        train = TrainConfig(steps=300, batch_size=8, lr=0.006)
    model = READERS[name](dropout=0.02, **size, **request.param)
    training = Trainer(TrialConfig(model, train), small_set)
    training.advance()
    return training


@pytest.fixture
def model(training):
    return training.model()


def logits(model, questions, **changes):
    config = model.config.model_copy(update=changes)
    return dict(context_logits(model.reader, config, Corpus.of(questions, model.vocabulary)))


def test_it_learns_a_small_set(training):
    assert training.progress.evaluations[-1].f1 >= 85


def test_every_parameter_gets_a_gradient(training):
    batch = make_batch(training.data.train, np.arange(4), np.zeros(4, int), 400, 64)
    names, parameters = zip(*training.reader.eval().named_parameters(), strict=True)
    found = torch.autograd.grad(training.reader(batch).sum(), parameters, allow_unused=True)
    assert [name for name, gradient in zip(names, found, strict=True) if gradient is None] == []


def test_it_saves_and_loads(model, training, tmp_path):
    for name, content in model.files().items():
        (tmp_path / name).write_bytes(content)
    questions = training.data.validation_questions
    assert TrainedModel.load(tmp_path).answer_all(questions) == model.answer_all(questions)


def test_padding_and_batch_mates_change_nothing(model, training):
    question = training.data.validation_questions[0]
    longer = replace(question, context=question.context * 3, question=question.question * 3)
    alone = logits(model, [question])[0]
    together = logits(model, [longer, question, Question("", "Who?", "Ada")])[1]
    np.testing.assert_allclose(alone, together, atol=1e-3)


@pytest.mark.parametrize("context", ["x", "\n😀 naïve\t東京 ", "word " * 1000], ids=range(3))
def test_a_batch_of_one_gives_a_slice_of_its_context(model, context):
    found = model.answer("What?", context)
    assert found.answer == context[found.start : found.end] != ""
    assert 0 < found.probability <= 1


def test_it_runs_in_half_precision(training):
    batch = make_batch(training.data.train, np.arange(4), np.zeros(4, int), 400, 64)
    with torch.backends.mkldnn.flags(enabled=False), torch.autocast("cpu", torch.bfloat16):
        found = training.reader(batch)
    assert found[batch.context_mask].isfinite().all()


@pytest.mark.parametrize("name", ["weights.safetensors", "vectors.safetensors", "words.json"])
def test_a_damaged_model_names_the_file(data, tmp_path, name):
    config = READERS["bidaf"](hidden_size=4)
    files = TrainedModel(config, config.build(48), data.vocabulary()).files()
    for each, content in (files | {name: files[name][:20]}).items():
        (tmp_path / each).write_bytes(content)
    with pytest.raises(InputError, match=name):
        TrainedModel.load(tmp_path)


@pytest.mark.parametrize("half", [False, True])
def test_passes_that_share_weights_get_the_gradients_of_plain_autograd(data, monkeypatch, half):
    reader = READERS["qanet"](hidden_size=8, survival=0.2).build(48)
    batch = make_batch(data.train, np.arange(4), np.zeros(4, int), 400, 64)

    def gradients():
        torch.manual_seed(2)
        with (
            torch.backends.mkldnn.flags(False, allow_tf32=None),
            torch.autocast("cpu", enabled=half),
        ):
            loss = reader(batch).float().square().mean()
        return torch.autograd.grad(loss, list(reader.parameters()), allow_unused=True)

    ours = gradients()
    monkeypatch.setattr(
        "qa_models.readers.qanet.shared_passes", lambda module, count: [module] * count
    )
    assert any(gradient is None for gradient in ours)
    torch.testing.assert_close(ours, gradients(), atol=0.05 if half else 1e-5, rtol=0.03 * half)
