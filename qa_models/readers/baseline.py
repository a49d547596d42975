"""The CS224n baseline: one recurrent encoder for both texts, and dot-product attention."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor

from qa_models.data.batching.batches import Batch
from qa_models.layers.embedding import WordEmbedding
from qa_models.layers.fusion import dot_attention
from qa_models.layers.output import blended_output
from qa_models.layers.recurrent import BiRNN, Cell
from qa_models.reader import Reader, WordReaderConfig
from qa_models.settings import size_limit
from qa_models.size_limits import MAX_BLOCKS


class BaselineConfig(WordReaderConfig):
    name: Literal["baseline"] = "baseline"
    cell: Cell = "gru"
    layers: Annotated[int, size_limit(MAX_BLOCKS)] = Field(1, ge=1)

    def build(self, vector_width: int) -> Reader:
        return Baseline(self, vector_width)


class Baseline(Reader):
    def __init__(self, config: BaselineConfig, vector_width: int) -> None:
        super().__init__()
        hidden = config.hidden_size
        self.embedding = WordEmbedding(config, vector_width, hidden)
        self.encoder = BiRNN(config.cell, hidden, hidden, config.layers, config.dropout)
        self.output = blended_output(4 * hidden, hidden)

    def forward(self, batch: Batch) -> Tensor:
        context, question = self.embedding(batch)
        context = self.encoder(context, batch.context_mask)
        question = self.encoder(question, batch.question_mask)
        return self.output(dot_attention(context, question, batch.question_mask))
