"""The training loss: start plus end cross-entropy."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from qa_models.data.batching.batches import TokenBatch
from qa_models.data.batching.corpus import NO_ANSWER


class Loss(NamedTuple):
    objective: Tensor  # what training minimises
    # Summed over the windows that hold the answer: their cross-entropy, that of a uniform guess,
    # and their number. The easy term, whether a window holds the answer, is left out.
    totals: Tensor


def span_loss(logits: Tensor, batch: TokenBatch) -> Loss:
    """Cross-entropy over a window's words and, where it may miss, "no answer" with a logit of 0.

    That fixed 0 is the same in every window, which puts their logits on one scale.
    """
    logits = logits.float().masked_fill(~batch.context_mask[:, :, None], -torch.inf)
    log_mass = logits.logsumexp(1)  # [B, 2]
    has_answer = batch.targets != NO_ANSWER
    position_loss = (
        log_mass - logits.gather(1, batch.targets.clamp(min=0)[:, None]).squeeze(1)
    ) * has_answer
    presence_loss = (
        F.softplus(torch.where(has_answer, -log_mass, log_mass)) * batch.may_miss[:, None]
    )
    chance = batch.context_mask.sum(1, keepdim=True).log() * has_answer
    totals = torch.stack([position_loss.detach().sum(), chance.sum(), has_answer.sum() / 2])
    return Loss((position_loss + presence_loss).sum(1).mean(), totals)
