"""QANet (Yu et al. 2018): convolutions and self-attention, with no recurrence."""

from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn

from qa_models.data.batching.batches import Batch
from qa_models.layers.attention import AttentionConfig, Encoder
from qa_models.layers.embedding import WordEmbedding
from qa_models.layers.fusion import AttentionFlow
from qa_models.layers.output import PairedOutput
from qa_models.layers.shared_weights import shared_passes
from qa_models.reader import Reader
from qa_models.settings import size_limit
from qa_models.size_limits import MAX_KERNEL, MAX_REPEATS


class QANetConfig(AttentionConfig):
    """`blocks`, `convolutions` and `kernel` describe the stack after context-query attention."""

    name: Literal["qanet"] = "qanet"
    convolutions: Annotated[int, size_limit(MAX_REPEATS)] = Field(2, ge=0)
    feedforward: Annotated[int, size_limit(MAX_REPEATS)] = Field(1, ge=1)
    embedding_convolutions: Annotated[int, size_limit(MAX_REPEATS)] = Field(2, ge=0)
    embedding_kernel: Annotated[int, size_limit(MAX_KERNEL)] = Field(7, ge=1)
    passes: int = Field(3, ge=1, le=3)

    def build(self, vector_width: int) -> Reader:
        return QANet(self, vector_width)

    def unused(self) -> dict[str, str]:
        keys = () if self.embedding_convolutions else ("embedding_kernel",)
        return super().unused() | dict.fromkeys(keys, "embedding_convolutions is 0")


class QANet(Reader):
    def __init__(self, config: QANetConfig, vector_width: int) -> None:
        super().__init__()
        width, blocks = config.hidden_size, config.blocks
        self.passes = config.passes
        self.embedding = WordEmbedding(config, vector_width, width)
        self.encoder = Encoder(
            config, 1, config.embedding_convolutions, config.embedding_kernel, sinusoid_blocks=1
        )
        self.flow = AttentionFlow(width, summary=False, coattention=True)
        self.resize = nn.Sequential(nn.Linear(self.flow.outputs, width), nn.Dropout(config.dropout))
        self.modelling = Encoder(config, blocks, config.convolutions, config.kernel, blocks)
        self.output = PairedOutput(width, width)

    def forward(self, batch: Batch) -> Tensor:
        context, question = self.embedding(batch)
        context = self.encoder(context, batch.context_mask)
        question = self.encoder(question, batch.question_mask)
        x = self.resize(self.flow(context, question, batch.context_mask, batch.question_mask))
        states = []
        for modelling in shared_passes(self.modelling, self.passes):
            x = modelling(x, batch.context_mask)
            states.append(x)
        # With three passes, start reads [M0; M1] and end reads [M0; M2].
        return self.output(states[0], states[max(0, self.passes - 2)], states[-1])
