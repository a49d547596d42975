"""Whole steps on `meta` tensors, which have a shape and no values, and so take the GPU's path.

Reading one fails, where a GPU would be waited for.
"""

import sys
import threading

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qa_models import devices
from qa_models.data.batching.batches import make_batch
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.readers.registry import READERS
from tests.qa_models.readers.test_readers import VARIANTS
from tests.support.encoders import save_encoder
from trainables.state.config import TrainConfig, TrialConfig
from trainables.training import batch_loader
from trainables.training.async_scalars import AsyncScalars
from trainables.training.trainer import Trainer

META = torch.device("meta")
OPTIMIZERS = TrainConfig.model_fields["optimizer"].annotation.__args__
COPIES = (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)


class Device(TorchDispatchMode):
    """Refuses what CUDA refuses, and counts the copies that CUDA would wait for."""

    waits = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        tensors = [t for t in tree_leaves((arguments, options)) if isinstance(t, torch.Tensor)]
        places = {tensor.device.type for tensor in tensors if tensor.ndim or operation in COPIES}
        target = options.get("device")
        if operation in COPIES and len(places | ({target.type} if target else set())) > 1:
            self.waits += not options.get("non_blocking")
            if target and target.type == "cpu":
                return torch.ones(tensors[0].shape, dtype=options.get("dtype") or tensors[0].dtype)
        else:
            assert len(places) <= 1, f"{operation} is given a tensor on the CPU"
        return operation(*arguments, **options)


class FusedAttention(TorchFunctionMode):
    """The conditions of torch's memory-efficient kernel, from its sdp_utils.cpp."""

    calls = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is F.scaled_dot_product_attention:
            self.calls += 1
            assert all(part.shape[3] % 8 == 0 and part.stride(3) == 1 for part in arguments[:3])
            assert not torch.backends.cuda.cudnn_sdp_enabled()
        return function(*arguments, **(options or {}))


@pytest.fixture(autouse=True)
def on_meta(monkeypatch):
    monkeypatch.setattr(devices, "best_device", lambda: META)
    monkeypatch.setattr(
        sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *_: None
    )
    kinds = "torch.utils._foreach_utils._get_foreach_kernels_supported_devices"
    monkeypatch.setattr(kinds, lambda: ["meta"])


@pytest.fixture(scope="module")
def encoders(tmp_path_factory, encoder):
    others = ("roberta", "distilbert", "modernbert")
    return [encoder, *(save_encoder(tmp_path_factory.mktemp(kind), kind) for kind in others)]


@pytest.fixture(scope="module")
def few(encoders):
    config = DataConfig(train="synthetic:small:24", validation="synthetic:v:1")
    return prepare(config, encoders)


def take_steps(data, model, optimizer, monkeypatch):
    """Two steps and a validation. Returns the waits of the steps, and of the validation."""
    train = TrainConfig(steps=2, batch_size=2, optimizer=optimizer, weight_average=0.9)
    training, validating = Trainer(TrialConfig(model, train), data), []
    monkeypatch.setattr(AsyncScalars, "wait", lambda _: setattr(device, "waits", device.waits + 1))
    training.scored_reader.register_forward_pre_hook(lambda *_: validating.append(device.waits))
    with Device() as device:
        training.advance()
    assert (training.progress.state, training.device) == ("completed", META)
    assert [point.step for point in training.history] == [1, 2]
    return validating[0], (device.waits - validating[0]) / len(validating)


@pytest.mark.parametrize("number", range(len(VARIANTS)))
@pytest.mark.slow
def test_a_piece_of_training_and_a_batch_of_validation_each_wait_once(
    few, encoder, number, monkeypatch
):
    variant = VARIANTS[number]
    size = {"encoder": encoder} if variant["name"] == "pretrained" else {"hidden_size": 20}
    model = READERS[variant["name"]](dropout=0.1, window=8, max_question=4, **size, **variant)
    optimizer = OPTIMIZERS[number % len(OPTIMIZERS)]
    assert take_steps(few, model, optimizer, monkeypatch) == (1, 1)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_so_it_is_with_other_encoders(few, encoders, number, monkeypatch):
    model = READERS["pretrained"](encoder=encoders[number], window=32, layer_decay=0.9)
    assert take_steps(few, model, "adamw", monkeypatch) == (1, 1)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda x: x + torch.ones(2), "on the CPU"),
        (lambda x: x * x.sum().item(), "meta"),
        (lambda x: x + torch.ones(2).to(x.device), None),
    ],
)
def test_a_fault_would_be_caught(few, fault, error, monkeypatch):
    monkeypatch.setattr(
        "qa_models.readers.baseline.dot_attention", lambda c, *_: fault(c).repeat(1, 1, 2)
    )
    model = READERS["baseline"](hidden_size=1, window=8, max_question=4)
    if error:
        with pytest.raises((AssertionError, RuntimeError), match=error):
            take_steps(few, model, "adamw", monkeypatch)
    else:
        assert take_steps(few, model, "adamw", monkeypatch) == (3, 2)


@pytest.mark.parametrize(("width", "heads"), [(96, 8), (100, 10), (24, 2), (32, 2)])
def test_every_head_size_gets_the_fused_kernel(few, width, heads):
    model = READERS["transformer"](hidden_size=width, heads=heads, join="multihead")
    batch = make_batch(few.train, np.arange(2), np.zeros(2, int), 400, 64).to(META)
    with FusedAttention() as attention, devices.autocast(META):
        model.build(few.summary["vector_width"]).to(META)(batch)
    assert attention.calls == 5


def test_batches_are_built_ahead_by_another_thread(few, monkeypatch):
    builders = []

    def recorded(*arguments, **options):
        builders.append(threading.current_thread())
        return make_batch(*arguments, **options)

    monkeypatch.setattr(batch_loader, "make_batch", recorded)
    config = TrialConfig(READERS["bidaf"](hidden_size=4), TrainConfig(batch_size=2))
    feeder = Trainer(config, few)._batch_loader
    feeder.parts(1, batch_loader.Split())
    feeder._thread.shutdown()
    assert len(builders) == 3
    assert threading.current_thread() not in builders


def test_few_shapes_change_no_logit(data):
    reader = READERS["qanet"](hidden_size=8, char_filters=4, vector_match=True).build(48).eval()
    shapes = {False: set(), True: set()}
    for rows in np.random.default_rng(0).integers(len(data.train), size=(12, 4)):
        usual, few = (make_batch(data.train, rows, 0 * rows, 70, 64, few) for few in shapes)
        for kind, batch in zip(shapes, (usual, few), strict=True):
            shapes[kind].add(tuple(tensor.shape for tensor in batch.tensors()))
        assert few.context.shape[1] in (32, 64, 72)
        torch.testing.assert_close(
            reader(few)[few.context_mask], reader(usual)[usual.context_mask], atol=1e-4, rtol=0
        )
    assert len(shapes[True]) <= 3 < len(shapes[False])
