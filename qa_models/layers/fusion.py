"""Context-question attention: dot-product attention and BiDAF's attention flow."""

import torch
from torch import Tensor, nn


def _softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return scores.masked_fill(~mask, -torch.inf).softmax(dim)


def dot_attention(context: Tensor, question: Tensor, question_mask: Tensor) -> Tensor:
    """`[c; a]`, where `a` is the question weighted by its dot product with the context word."""
    weights = _softmax(context @ question.mT, question_mask[:, None], 2)
    return torch.cat([context, weights @ question], 2)


class AttentionFlow(nn.Module):
    """`[c; a; c∘a]`, then `c∘b` for each kind of question-to-context attention that is on.

    With `summary`, `b` is the context weighted by its row maxima (BiDAF). With `coattention`, it
    is what the attended question words see of the context (DCN, QANet).
    """

    def __init__(self, width: int, summary: bool, coattention: bool) -> None:
        super().__init__()
        self.summary = summary
        self.coattention = coattention
        self.outputs = (3 + summary + coattention) * width
        # The similarity w·[c; q; c∘q] in three parts, which spares a [B, T, Q, 3 * width] tensor.
        self.context_weight = nn.Parameter(torch.zeros(width))
        self.question_weight = nn.Parameter(torch.zeros(width))
        self.product_weight = nn.Parameter(torch.full((width,), width**-0.5))

    def forward(
        self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor
    ) -> Tensor:
        scores = context @ (question * self.product_weight + self.context_weight).mT
        scores = scores + (question @ self.question_weight)[:, None]
        scores = scores.masked_fill(~question_mask[:, None], -torch.inf)
        weights = scores.softmax(2)
        attended = weights @ question
        parts = [context, attended, context * attended]
        if self.summary:
            salience = _softmax(scores.max(2).values, context_mask, 1)
            parts.append(context * (salience[:, None] @ context))
        if self.coattention:
            finite = scores.masked_fill(~question_mask[:, None], 0)
            seen = _softmax(finite, context_mask[:, :, None], 1).mT @ context
            parts.append(context * (weights @ seen))
        return torch.cat(parts, 2)
