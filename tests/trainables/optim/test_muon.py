import copy

import pytest
import torch
from torch import nn

from qa_models.reader import Reader
from trainables.optim.muon import Muon, orthogonalised
from trainables.state.config import TrainConfig


class Parts(Reader):
    def __init__(self):
        super().__init__()
        self.matrices = nn.ModuleList(nn.Linear(*s, False) for s in [(16, 40), (16, 40), (48, 20)])
        self.others = nn.ModuleList([nn.Embedding(20, 20), nn.Linear(20, 2), nn.LayerNorm(20)])

    def forward(self, batch):
        raise NotImplementedError


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_singular_values_come_near_one_and_their_vectors_stay(shape):
    torch.manual_seed(0)
    matrices = torch.randn(3, *shape) * torch.tensor([1e-6, 1, 1e6])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalised(matrices) @ right.mT
    assert (values - 0.95 * torch.eye(16)).abs().max() < 0.3
    assert not orthogonalised(torch.zeros(1, *shape)).any()


def test_matrices_move_as_under_torchs_muon_and_the_rest_as_under_adamw():
    torch.manual_seed(0)
    ours, config = Parts(), TrainConfig(lr=0.1, weight_decay=0.1)
    theirs = copy.deepcopy(ours)
    rest = theirs.parameter_groups()
    rest[0]["params"] = rest[0]["params"][len(theirs.matrices) :]
    optimizers = [
        Muon(ours, config),
        torch.optim.Muon(
            theirs.matrices.parameters(), 0.1, 0.1, 0.9, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.AdamW(rest, 0.1, (0.9, 0.98), weight_decay=0.1),
    ]
    for _ in range(4):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.others.state_dict(), theirs.others.state_dict())
    # A step moves a weight by about 0.02, and torch rounds it to bfloat16.
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=0.006, rtol=0)


def test_a_step_that_overflowed_is_skipped():
    reader = Parts()
    before, optimizer = copy.deepcopy(reader.state_dict()), Muon(reader, TrainConfig())
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(sum(p.sum() for p in reader.parameters()) * torch.inf).backward()
    scaler.step(optimizer)
    torch.testing.assert_close(reader.state_dict(), before, atol=0, rtol=0)
