"""torch's tracer is the real one. Its code generator takes minutes, so it gets one reader."""

import logging
import math
import os
import shutil
from typing import NamedTuple

import pytest
import torch

from qa_models.layers.attention import SeparableConvolution
from tests.trainables.training.test_trainer import BASE, finish, start
from trainables.state.config import TrialConfig
from trainables.system.process import keep_triton_cache_local
from trainables.training.compilation import CompiledReader, first_compiled_step

TRANSFORMER = {"model.name": "transformer", "model.blocks": 0, "model.modelling_blocks": 1}


@pytest.mark.parametrize(
    ("changes", "device", "steps", "first"),
    [
        (TRANSFORMER, "cuda", 60_000, 5000),
        (TRANSFORMER, "cuda", 20_000, math.inf),
        (TRANSFORMER, "cpu", 60_000, math.inf),
        ({}, "cuda", 60_000, math.inf),
        (TRANSFORMER | {"train.compile": False}, "cuda", 60_000, math.inf),
        ({"train.compile": True}, "cpu", 10, 1),
    ],
)
def test_only_a_long_training_on_a_gpu_is_compiled_unasked(changes, device, steps, first):
    config = TrialConfig.from_flat(BASE | changes)
    assert first_compiled_step(config, torch.device(device), steps) == first


@pytest.mark.slow
def test_a_reader_is_one_program_for_all_shapes(data, monkeypatch):
    graphs, real = [], torch.compile

    def keep(graph, _inputs, options):
        assert options["compile_threads"] == 1
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda m, **given: real(m, backend=keep, **given))
    changes = TRANSFORMER | {"model.survival": 0.9, "model.dropout": 0.1, "train.steps": 12}
    training = finish(start(data, changes | {"train.compile": True}))
    assert training.progress.state == "completed"
    assert len(graphs) == 1 < len(training._compiled._shapes)


@pytest.mark.parametrize("asked", [True, "auto"])
def test_a_failure_to_compile_ends_only_a_training_that_asked_for_it(data, monkeypatch, asked):
    def fails(_batch):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fails)
    monkeypatch.setattr("trainables.training.train_step.first_compiled_step", lambda *_: 2)
    training = start(data, {"train.compile": asked, "train.steps": 4})
    if asked is True:
        with pytest.raises(RuntimeError, match="no compiler"):
            finish(training)
    else:
        assert finish(training).history == finish(start(data, {"train.steps": 4})).history


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="torch's code generator needs g++")
def test_generated_code_trains_qanet_as_plain_steps_do(data, monkeypatch):
    # Otherwise torch compiles and runs a probe for each set of vector instructions.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)
    # With pytest's handlers on this logger, torch would write out every graph at every stage.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
    changes = {"model.name": "qanet", "model.heads": 2, "model.blocks": 1, "model.dropout": 0}
    changes |= {"model.passes": 1, "model.char_filters": 4, "train.steps": 6}
    changes |= {"model.convolutions": 0, "model.embedding_convolutions": 1}
    changes |= {"model.embedding_kernel": 3, "model.highway_layers": 0}
    losses = [
        [point.loss for point in finish(start(data, changes | {"train.compile": asked})).history]
        for asked in (True, False)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize("kernel", [1, 4, 5])
def test_a_compiled_convolution_has_the_same_values_and_gradients(kernel):
    torch.manual_seed(0)
    torch.compiler.reset()
    config = TrialConfig.from_flat(BASE | TRANSFORMER | {"model.hidden_size": 8})
    layer = SeparableConvolution(config.model, kernel)
    compiled = torch.compile(layer, dynamic=True, backend="eager")
    for length in (6, 11):
        x = torch.randn(2, length, 8, requires_grad=True)
        mask = torch.arange(length) < torch.tensor([[length], [3]])
        outputs = [run(x, mask) for run in (layer, compiled)]
        torch.testing.assert_close(*outputs)
        inputs = [x, *layer.parameters()]
        torch.testing.assert_close(
            *(torch.autograd.grad(y.square().sum(), inputs) for y in outputs)
        )


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor

    def tensors(self):
        return self


def test_sizes_that_are_equal_at_first_may_differ_later(monkeypatch):
    graphs, real = [], torch.compile

    def keep(graph, _inputs, options):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda m, **given: real(m, backend=keep, **given))
    reader = CompiledReader(lambda pair: pair.left[:, None] * pair.right, torch.device("cpu"))
    for sizes in [(4, 4), (4, 6), (7, 3)]:
        assert reader(Pair(*map(torch.ones, sizes))).shape == sizes
    assert len(graphs) == 1


@pytest.mark.parametrize("chosen", [None, "/scratch/mine"])
def test_tritons_cache_is_beside_torchs_unless_one_is_chosen(monkeypatch, tmp_path, chosen):
    variables = {"TRITON_CACHE_DIR": chosen} if chosen else {}
    monkeypatch.setattr(os, "environ", variables | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)})
    keep_triton_cache_local()
    assert os.environ["TRITON_CACHE_DIR"].startswith(chosen or str(tmp_path))
