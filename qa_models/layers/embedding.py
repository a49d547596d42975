"""Word embeddings: from a batch's words to one vector for each token."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qa_models.data.batching.batches import Batch
from qa_models.data.tokenization import word_match, words
from qa_models.reader import WordReaderConfig


class CharacterCNN(nn.Module):
    def __init__(self, size: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.kernel = kernel
        self.characters = nn.Embedding(words.CHARACTERS, size, padding_idx=0)
        # A matrix product, since a convolution would be planned anew for each count of words.
        self.filters = nn.Linear(size * kernel, filters)

    def forward(self, characters: Tensor) -> Tensor:
        patches = self.characters(characters).unfold(1, self.kernel, 1).flatten(2)
        return self.filters(patches).max(1).values.relu()


class Highway(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.both = nn.Linear(width, 2 * width)

    def forward(self, x: Tensor) -> Tensor:
        transformed, gate = self.both(x).chunk(2, -1)
        return x + torch.sigmoid(gate - 1) * (transformed.relu() - x)


class VectorMatch(nn.Module):
    """Features of a word's cosine similarity to the other text's nearest word.

    There are two: the similarity itself, and the similarity weighted by the word's rarity.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(2, width, bias=False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        units = F.normalize(batch.vectors, dim=1)
        cosines = F.embedding(batch.context, units) @ F.embedding(batch.question, units).mT
        cosines = cosines.relu() * (batch.context_mask[:, :, None] & batch.question_mask[:, None])
        rarity = (
            batch.ranks.clamp(1, word_match.RARE_RANK).log() / math.log(word_match.RARE_RANK)
        ) ** 2

        def features(nearest: Tensor, words: Tensor) -> Tensor:
            return self.project(torch.stack([nearest, nearest * rarity[words]], 2))

        return features(cosines.amax(2), batch.context), features(cosines.amax(1), batch.question)


class WordEmbedding(nn.Module):
    """Frozen vectors, learned ones for frequent words, characters, shape and word matches.

    All but the matches depend on the word alone, and are computed once for each distinct word.
    """

    def __init__(self, config: WordReaderConfig, vector_width: int, width: int) -> None:
        super().__init__()
        self.trained = self.characters = self.shapes = None
        self.context_match = self.question_match = None
        self.project = nn.Linear(vector_width + config.char_filters, width)
        if config.trained_words:
            self.trained = nn.Embedding(config.trained_words + 1, width, padding_idx=0)
            nn.init.zeros_(self.trained.weight)
        if config.char_filters:
            self.characters = CharacterCNN(
                config.char_size, config.char_filters, config.char_kernel
            )
        if config.word_shape:
            self.shapes = nn.Embedding(words.SHAPES, width)
            nn.init.normal_(self.shapes.weight, std=0.2)
        if config.word_match:
            self.context_match = nn.Linear(word_match.CONTEXT_FEATURES, width, bias=False)
            self.question_match = nn.Linear(word_match.QUESTION_FEATURES, width, bias=False)
        self.vector_match = VectorMatch(width) if config.vector_match else None
        self.highway = nn.Sequential(*(Highway(width) for _ in range(config.highway_layers)))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The context `[B, T, width]` and the question `[B, Q, width]`."""
        table = batch.vectors
        if self.characters is not None:
            table = torch.cat([table, self.characters(batch.characters)], 1)
        table = self.project(table)
        if self.trained is not None:
            table = table + self.trained(batch.ranks * (batch.ranks < self.trained.num_embeddings))
        if self.shapes is not None:
            table = table + self.shapes(batch.shapes)
        table = self.highway(table)

        context, question = F.embedding(batch.context, table), F.embedding(batch.question, table)
        if self.context_match is not None and self.question_match is not None:
            context = context + self.context_match(batch.context_match)
            question = question + self.question_match(batch.question_match)
        if self.vector_match is not None:
            for_context, for_question = self.vector_match(batch)
            context, question = context + for_context, question + for_question
        return self.dropout(context), self.dropout(question)
