import pytest
import torch
from torch.nn import functional

from qa_models.layers import cpu_dropout
from qa_models.layers.cpu_dropout import CpuDropout


def dropped(seed, x):
    torch.manual_seed(seed)
    with CpuDropout():
        return torch.nn.Dropout(0.25)(x)


def test_it_drops_its_share_keeps_the_mean_and_follows_the_seed():
    x = torch.ones(333, 301, requires_grad=True)
    found = dropped(0, x)
    assert (found == 0).float().mean().item() == pytest.approx(0.25, abs=0.005)
    assert found.unique().tolist() == pytest.approx([0, 4 / 3])
    assert torch.equal(found, dropped(0, x)) and not torch.equal(found, dropped(1, x))
    assert torch.equal(torch.autograd.grad(found.sum(), x)[0], found)


@pytest.mark.parametrize("mask", [None, torch.arange(5) < 3, torch.linspace(-2, 2, 5)])
@pytest.mark.parametrize("scale", [None, 0.3])
def test_attention_is_torchs_but_for_the_dropout(monkeypatch, mask, scale):
    rates = []
    monkeypatch.setattr(cpu_dropout, "dropout", lambda x, rate: rates.append(rate) or x)
    inputs = torch.randn(3, 2, 2, 5, 4, generator=torch.manual_seed(0))
    options = {"attn_mask": mask if mask is None else mask.expand(5, 5), "scale": scale}
    with CpuDropout():
        found = functional.scaled_dot_product_attention(*inputs, dropout_p=0.1, **options)
    torch.testing.assert_close(found, functional.scaled_dot_product_attention(*inputs, **options))
    assert rates == [0.1]
