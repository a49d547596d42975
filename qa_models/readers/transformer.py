"""Transformer readers: the CS224n report's three, and one with attention flow."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from qa_models.data.batching.batches import Batch
from qa_models.layers.attention import AttentionConfig, Encoder
from qa_models.layers.embedding import WordEmbedding
from qa_models.layers.fusion import AttentionFlow, dot_attention
from qa_models.layers.output import PairedOutput, blended_output
from qa_models.layers.positions import Positions
from qa_models.reader import Reader
from qa_models.settings import Equivalent, size_limit
from qa_models.size_limits import MAX_BLOCKS


class TransformerConfig(AttentionConfig):
    """`blocks` encode each text, `join` brings the two together, and `modelling_blocks` follow."""

    name: Literal["transformer"] = "transformer"
    join: Literal["dot", "multihead", "stacked", "flow"] = "flow"
    blocks: Annotated[int, size_limit(MAX_BLOCKS)] = Field(1, ge=0)
    cross_blocks: Annotated[int, size_limit(MAX_BLOCKS)] = Field(1, ge=1)
    modelling_blocks: Annotated[int, size_limit(MAX_BLOCKS)] = Field(2, ge=0)
    shared_encoder: bool = True
    positions: Positions = "distance"

    def build(self, vector_width: int) -> Reader:
        return Transformer(self, vector_width)

    def unused(self) -> dict[str, str]:
        keys = ("cross_blocks",) if self.join in ("dot", "flow") else ()
        return super().unused() | dict.fromkeys(keys, "only a multihead or stacked join reads it")

    def equivalents(self, start: str) -> dict[str, Equivalent]:
        found = super().equivalents(start)
        if self.blocks:
            return found
        if self.norm == "post":  # with `pre`, an encoder without blocks still has a LayerNorm
            found["shared_encoder"] = Equivalent(None, "blocks is 0")
        if self.modelling_blocks:
            return found
        unread = Equivalent(None, "blocks and modelling_blocks are 0")
        if self.join != "stacked":  # which has three blocks of its own, without sinusoids
            found |= dict.fromkeys(("convolutions", "kernel", "positions"), unread)
        elif self.positions == "sinusoidal":
            found["positions"] = Equivalent("none", unread.reason)
        if self.join in ("dot", "flow"):
            keys = ("heads", "feedforward", "activation", "skips", "survival")
            found |= dict.fromkeys(keys, unread)
        return found


def _stack(config: TransformerConfig, blocks: int, sinusoid_blocks: int = 0) -> Encoder:
    return Encoder(config, blocks, config.convolutions, config.kernel, sinusoid_blocks)


class Join(nn.Module):
    """Fuses the question into the context. The result is `outputs` wide."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.kind, width = config.join, config.hidden_size
        self.outputs = width if self.kind == "stacked" else 2 * width
        if self.kind == "flow":
            self.flow = AttentionFlow(width, summary=True, coattention=False)
            self.outputs = self.flow.outputs
        if self.kind == "stacked":
            self.to_context = Encoder(config, config.cross_blocks, cross=True)
        if self.kind in ("multihead", "stacked"):
            self.to_question = Encoder(config, config.cross_blocks, cross=True)

    def forward(self, context: Tensor, question: Tensor, batch: Batch) -> Tensor:
        context_mask, question_mask = batch.context_mask, batch.question_mask
        if self.kind == "dot":
            return dot_attention(context, question, question_mask)
        if self.kind == "flow":
            return self.flow(context, question, context_mask, question_mask)
        if self.kind == "stacked":
            question = self.to_context(question, question_mask, (context, context_mask))
        attended = self.to_question(context, context_mask, (question, question_mask))
        return attended if self.kind == "stacked" else torch.cat([context, attended], 2)


class Transformer(Reader):
    def __init__(self, config: TransformerConfig, vector_width: int) -> None:
        super().__init__()
        width = config.hidden_size
        self.embedding = WordEmbedding(config, vector_width, width)
        self.encoder = _stack(config, config.blocks, sinusoid_blocks=1)
        self.question_encoder = None if config.shared_encoder else _stack(config, config.blocks, 1)
        self.join = Join(config)
        joined = self.join.outputs
        self.modelling = self.layers = None
        if config.modelling_blocks:
            self.resize = nn.Linear(joined, width)
            self.modelling = _stack(config, config.modelling_blocks, int(not config.blocks))
            joined = width
        if config.join == "stacked":
            self.layers = nn.ModuleList(_stack(config, 1) for _ in range(3))
            self.output: nn.Module = PairedOutput(2 * width, width)
        else:
            self.output = blended_output(joined, width)

    def forward(self, batch: Batch) -> Tensor:
        context, question = self.embedding(batch)
        context = self.encoder(context, batch.context_mask)
        question = (self.question_encoder or self.encoder)(question, batch.question_mask)
        x = self.join(context, question, batch)
        if self.modelling is not None:
            x = self.modelling(self.resize(x), batch.context_mask)
        if self.layers is None:
            return self.output(x)
        states = [x]
        for layer in self.layers:
            states.append(layer(states[-1], batch.context_mask))
        # Start reads the context with layers 1 and 2, and end with layers 1 and 3.
        return self.output(torch.cat(states[:2], 2), states[2], states[3])
