"""BiDAF (Seo et al. 2017), with co-attention, self-attention and several hops as options."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from qa_models.data.batching.batches import Batch
from qa_models.layers.attention import MultiHeadAttention, padding_bias
from qa_models.layers.embedding import WordEmbedding
from qa_models.layers.fusion import AttentionFlow
from qa_models.layers.output import PairedOutput, blended_output
from qa_models.layers.recurrent import BiRNN, Cell
from qa_models.reader import Reader, WordReaderConfig
from qa_models.settings import Conflict, size_limit
from qa_models.size_limits import MAX_BLOCKS, MAX_REPEATS


class BiDAFConfig(WordReaderConfig):
    name: Literal["bidaf"] = "bidaf"
    cell: Cell = "lstm"
    modelling_layers: Annotated[int, size_limit(MAX_BLOCKS)] = Field(1, ge=0)
    narrow_flow: bool = False
    coattention: bool = False
    self_attention: bool = False
    hops: Annotated[int, size_limit(MAX_REPEATS)] = Field(1, ge=1)

    def build(self, vector_width: int) -> Reader:
        return BiDAF(self, vector_width)

    @model_validator(mode="after")
    def _hops_need_modelling(self) -> Self:
        if self.hops > 1 and not self.modelling_layers:
            raise Conflict(
                "each further hop reads a modelling layer, so modelling_layers must be at least 1",
                ("model.hops", "model.modelling_layers"),
                tolerated=True,
            )
        return self


class Hop(nn.Module):
    """Attention flow (the paper's G), followed by the modelling layers (its M)."""

    def __init__(self, config: BiDAFConfig) -> None:
        super().__init__()
        hidden, layers = config.hidden_size, config.modelling_layers
        self.flow = AttentionFlow(2 * hidden, summary=True, coattention=config.coattention)
        self.outputs = self.flow.outputs
        self.narrow: nn.Module = nn.Identity()
        if config.narrow_flow:
            self.outputs = 2 * hidden
            self.narrow = nn.Sequential(nn.Linear(self.flow.outputs, self.outputs), nn.ReLU())
        self.modelling = (
            BiRNN(config.cell, self.outputs, hidden, layers, config.dropout) if layers else None
        )

    def forward(self, context: Tensor, question: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        flow = self.narrow(self.flow(context, question, batch.context_mask, batch.question_mask))
        if self.modelling is None:
            return flow, flow
        return flow, self.modelling(flow, batch.context_mask)


class BiDAF(Reader):
    def __init__(self, config: BiDAFConfig, vector_width: int) -> None:
        super().__init__()
        hidden, width = config.hidden_size, 2 * config.hidden_size
        self.embedding = WordEmbedding(config, vector_width, width)
        self.encoder = BiRNN(config.cell, width, hidden, 1, config.dropout)
        hops = [Hop(config) for _ in range(config.hops)]
        self.hops = nn.ModuleList(hops)
        flow = hops[0].outputs
        modelled = width if config.modelling_layers else flow
        self.self_attention = MultiHeadAttention(modelled, 1) if config.self_attention else None
        self.end_layer = None
        if config.modelling_layers:
            self.end_layer = BiRNN(config.cell, width, hidden, 1, config.dropout)
            self.output: nn.Module = PairedOutput(flow, width)
        else:
            self.output = blended_output(flow, hidden)

    def forward(self, batch: Batch) -> Tensor:
        context, question = self.embedding(batch)
        context = self.encoder(context, batch.context_mask)
        question = self.encoder(question, batch.question_mask)
        flow, modelled = self.hops[0](context, question, batch)
        for hop in self.hops[1:]:
            flow, further = hop(modelled, question, batch)
            modelled = modelled + further
        if self.self_attention is not None:
            modelled = modelled + self.self_attention(modelled, padding_bias(batch.context_mask))
        if self.end_layer is None:
            return self.output(modelled)
        return self.output(flow, modelled, self.end_layer(modelled, batch.context_mask))
