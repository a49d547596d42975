"""qatune's readers as a tutorial would write and train them. They compute the same function."""

import copy
import dataclasses
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from qa_models import devices
from qa_models.data.batching.batches import Batch, make_batch
from qa_models.data.batching.corpus import Corpus
from qa_models.data.tokenization.windows import training_starts
from qa_models.layers.attention import MultiHeadAttention, SeparableConvolution
from qa_models.layers.embedding import WordEmbedding
from qa_models.layers.recurrent import BiRNN
from qa_models.loss import span_loss
from qa_models.reader import Reader
from trainables.optim.schedules import Schedule
from trainables.state.config import TrialConfig


class PackedRNN(nn.Module):
    def __init__(self, ours: BiRNN) -> None:
        super().__init__()
        first = ours.forwards[0]
        self.rnn = type(first)(
            first.input_size,
            first.hidden_size,
            len(ours.forwards),
            batch_first=True,
            bidirectional=True,
        )
        weights = {
            name.replace("l0", f"l{number}{suffix}"): value
            for suffix, layers in (("", ours.forwards), ("_reverse", ours.backwards))
            for number, layer in enumerate(layers)
            for name, value in layer.state_dict().items()
        }
        self.rnn.load_state_dict(weights)
        self.dropout = ours.dropout

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        packed = pack_padded_sequence(x, mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        return self.dropout(pad_packed_sequence(self.rnn(packed)[0], True, 0, x.shape[1])[0])


class StockAttention(nn.Module):
    """For sinusoidal positions only."""

    def __init__(self, ours: MultiHeadAttention) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(ours.query.in_features, ours.heads, batch_first=True)
        zeros = torch.zeros_like(ours.query.bias)
        weights = {
            "in_proj_weight": torch.cat([ours.query.weight, ours.key.weight, ours.value.weight]),
            "in_proj_bias": torch.cat([ours.query.bias, zeros, zeros]),
            **ours.output.state_dict(prefix="out_proj."),
        }
        self.attention.load_state_dict(weights)

    def forward(self, x: Tensor, bias: Tensor, memory: Tensor | None = None) -> Tensor:
        memory = x if memory is None else memory
        return self.attention(x, memory, memory, bias[:, 0, 0] < 0, need_weights=False)[0]


class StockConvolution(nn.Module):
    def __init__(self, ours: SeparableConvolution) -> None:
        super().__init__()
        width, kernel = ours.depthwise.in_channels, ours.depthwise.kernel_size[1]
        self.depthwise = nn.Conv1d(width, width, kernel, 1, kernel // 2, groups=width, bias=False)
        self.pointwise = nn.Conv1d(width, width, 1)
        self.depthwise.weight.data = ours.depthwise.weight.data[:, :, 0]
        self.pointwise.weight.data = ours.pointwise.weight.data[:, :, None]
        self.pointwise.bias, self.activation = ours.pointwise.bias, ours.activation

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        mixed = self.pointwise(self.depthwise((x * mask[:, :, None]).mT))
        return self.activation(mixed).mT[:, : x.shape[1]]


class TokenEmbedding(nn.Module):
    """Embeds each token, and not each distinct word."""

    def __init__(self, ours: WordEmbedding) -> None:
        super().__init__()
        self.ours = ours

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        words = torch.cat([batch.context, batch.question], 1)
        places = torch.arange(words.numel(), device=words.device).view_as(words)
        names = ("vectors", "ranks", "shapes", "characters")
        spread = {name: getattr(batch, name)[words.flatten()] for name in names}
        context, question = places.split([batch.context.shape[1], batch.question.shape[1]], 1)
        return self.ours(dataclasses.replace(batch, context=context, question=question, **spread))


_STOCK = {
    BiRNN: PackedRNN,
    MultiHeadAttention: StockAttention,
    SeparableConvolution: StockConvolution,
    WordEmbedding: TokenEmbedding,
}


def textbook_reader(ours: Reader) -> Reader:
    reader = copy.deepcopy(ours)
    for name, module in list(reader.named_modules()):
        if type(module) in _STOCK:
            reader.set_submodule(name, _STOCK[type(module)](module))
    return reader


def textbook_steps(reader: Reader, config: TrialConfig, corpus: Corpus) -> Iterator[float]:
    """Train on shuffled batches, yielding each step's loss."""
    model, train, rng = config.model, config.train, np.random.default_rng(config.train.seed)
    betas = (train.beta1, train.beta2)
    optimizer = torch.optim.AdamW(reader.parameter_groups(), train.lr, betas)
    steps = train.steps_for(train.total_examples(len(corpus)))
    schedule = Schedule(train, steps, model.width(reader))
    device = next(reader.parameters()).device
    for step in range(1, steps + 1):
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate(step)
        questions = rng.integers(len(corpus), size=train.batch_size)
        lengths, answers = corpus.tokens.contexts[questions, 1], corpus.tokens.answers[questions]
        starts = training_starts(lengths, answers, model.window, rng)
        batch = make_batch(corpus, questions, starts, model.window, model.max_question).to(device)
        with devices.autocast(device):
            logits = reader(batch)
        loss = span_loss(logits, batch).objective
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(reader.parameters(), train.clip)
        optimizer.step()
        yield loss.item()
