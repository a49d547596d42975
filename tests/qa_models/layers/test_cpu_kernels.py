import pytest
import torch
from torch.nn import functional

from qa_models.layers import cpu_kernels as module
from qa_models.layers.cpu_kernels import cpu_kernels

CPU = torch.device("cpu")


def dropped(seed, x):
    torch.manual_seed(seed)
    with cpu_kernels(CPU):
        return torch.nn.Dropout(0.25)(x)


def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed():
    x = torch.ones(333, 301, requires_grad=True)
    found = dropped(0, x)
    assert (found == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)
    assert found.unique().tolist() == pytest.approx([0, 4 / 3])
    assert torch.equal(found, dropped(0, x)) and not torch.equal(found, dropped(1, x))
    assert torch.equal(torch.autograd.grad(found.sum(), x)[0], found)
    with cpu_kernels(CPU):
        assert torch.equal(torch.nn.Dropout(0.25).eval()(x), x)
        assert not torch.nn.Dropout(1)(x).any()


MASKS = [
    None,
    torch.arange(5) < 3,
    torch.linspace(-2, 2, 5),
    torch.tensor([0, 0, 0, 0, -torch.inf]),
]


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("scale", [None, 0.3])
@pytest.mark.parametrize(("dtype", "rate"), [(torch.float32, 0.1), (torch.bfloat16, 0.0)])
def test_attention_is_torchs_but_for_the_dropout(monkeypatch, mask, scale, dtype, rate):
    rates = []
    monkeypatch.setattr(module, "_has_amx", lambda: False)
    monkeypatch.setattr(module, "dropout", lambda x, rate: rates.append(rate) or x)
    inputs = torch.randn(3, 2, 2, 5, 4, generator=torch.manual_seed(0))
    mask = mask if mask is None else mask.expand(5, 5)
    with cpu_kernels(CPU):
        found = functional.scaled_dot_product_attention(*inputs.to(dtype), mask, rate, scale=scale)
    wanted = functional.scaled_dot_product_attention(*inputs, mask, scale=scale)
    torch.testing.assert_close(found.float(), wanted, rtol=0, atol=4 * torch.finfo(dtype).eps)
    assert rates == [rate]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.mT.contiguous().mT, lambda x: x.repeat_interleave(2, -1)[..., ::2]],
)
def test_a_linear_layer_on_onednn_has_torchs_outputs_and_gradients(monkeypatch, has_bias, view):
    monkeypatch.setattr(module, "_mkl_lacks_avx512", lambda: True)
    torch.manual_seed(0)
    leaves = [torch.randn(size, requires_grad=True) for size in [(8, 99, 70), (90, 70), (90,)]]
    leaves = leaves[: 2 + has_bias]
    inputs = [view(leaves[0]), view(leaves[1]), *leaves[2:]]
    with cpu_kernels(CPU):
        found = functional.linear(*inputs)
    assert "OneDnn" in found.grad_fn.next_functions[0][0].name()
    wanted = functional.linear(*inputs)
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-3)
    for gradient in (view(torch.randn(8, 99, 90)), torch.ones(()).expand(8, 99, 90)):
        ours, theirs = (torch.autograd.grad(y, leaves, gradient, True) for y in (found, wanted))
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)


def test_a_linear_layers_output_may_be_changed_in_place(monkeypatch):
    monkeypatch.setattr(module, "_mkl_lacks_avx512", torch.backends.mkldnn.is_available)
    layer, x = torch.nn.Linear(70, 90), torch.randn(8, 99, 70, generator=torch.manual_seed(0))
    with cpu_kernels(CPU):
        found = layer(x).sigmoid_().sum()
    ours, theirs = (torch.autograd.grad(y, layer.weight) for y in (found, layer(x).sigmoid().sum()))
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)
