"""A reader of your own: dilated convolutions over a context that has been told the question."""

import torch
from pydantic import Field
from torch import Tensor, nn

from qa_models import Batch, Reader, WordEmbedding, WordReaderConfig


class ConvReader(Reader):
    class Config(WordReaderConfig):
        """Each field is a setting under `model`, which a spec may search."""

        layers: int = Field(3, ge=1)
        gated: bool = False

    def __init__(self, config: Config, vector_width: int) -> None:
        super().__init__()
        width, self.gated = config.hidden_size, config.gated
        self.embedding = WordEmbedding(config, vector_width, width)
        self.mix = nn.Linear(2 * width, width)
        self.layers = nn.ModuleList(
            nn.Conv1d(width, width * (1 + self.gated), 3, padding="same", dilation=2**n)
            for n in range(config.layers)
        )
        self.output = nn.Linear(width, 2)

    def forward(self, batch: Batch) -> Tensor:
        context, question = self.embedding(batch)  # [B, T, width] and [B, Q, width]
        asked = batch.question_mask[:, :, None]
        summary = (question * asked).sum(1, keepdim=True) / asked.sum(1, keepdim=True)
        x = self.mix(torch.cat([context, context * summary], 2)).mT
        for layer in self.layers:
            found = layer(x * batch.context_mask[:, None])  # padding must not reach real words
            x = x + (nn.functional.glu(found, 1) if self.gated else found.relu())
        return self.output(x.mT)  # start and end logits, [B, T, 2]
