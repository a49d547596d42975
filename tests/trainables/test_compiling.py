"""torch's tracer is the real one. Its code generator, which takes minutes, is left out."""

import math

import pytest
import torch

from tests.trainables.test_training import BASE, finish, start
from trainables.compiling import first_compiled_step
from trainables.config import TrialConfig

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


def test_a_reader_is_one_program_for_all_shapes(data, monkeypatch):
    graphs, real = [], torch.compile

    def keep(graph, _inputs):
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
    monkeypatch.setattr("trainables.learner.first_compiled_step", lambda *_: 2)
    training = start(data, {"train.compile": asked, "train.steps": 4})
    if asked is True:
        with pytest.raises(RuntimeError, match="no compiler"):
            finish(training)
    else:
        assert finish(training).history == finish(start(data, {"train.steps": 4})).history
