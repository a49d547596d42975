"""Multi-head attention, and the encoder blocks that the Transformer and QANet share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from qa_models.layers.positions import Positions, distance_penalty, rotate, sinusoids
from qa_models.reader import WordReaderConfig
from qa_models.settings import Conflict, Equivalent, size_limit
from qa_models.size_limits import MAX_BLOCKS, MAX_KERNEL, MAX_REPEATS

_ACTIVATIONS = {"relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "gelu": nn.GELU}
# What a layer's output is multiplied by, for dropout and stochastic depth. None skips the layer.
Weight = Tensor | float | None


class AttentionConfig(WordReaderConfig):
    """The settings of readers that are made of encoder blocks."""

    ADJUSTABLE: ClassVar[set[str]] = WordReaderConfig.ADJUSTABLE | {"survival"}

    heads: int = Field(4, ge=1)
    blocks: Annotated[int, size_limit(MAX_BLOCKS)] = Field(2, ge=1)
    convolutions: Annotated[int, size_limit(MAX_REPEATS)] = Field(0, ge=0)
    kernel: Annotated[int, size_limit(MAX_KERNEL)] = Field(5, ge=1)
    feedforward: Annotated[int, size_limit(MAX_REPEATS)] = Field(2, ge=1)  # times the width
    positions: Positions = "sinusoidal"
    norm: Literal["pre", "post"] = "pre"
    activation: Literal["relu", "leaky_relu", "gelu"] = "relu"
    skips: bool = False
    survival: float = Field(1.0, gt=0, le=1)  # of the last layer, under stochastic depth

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.convolutions else {"kernel": "convolutions is 0"})

    def equivalents(self, start: str) -> dict[str, Equivalent]:
        if self.positions == "rotary" and self.heads == self.hidden_size:
            return {"positions": Equivalent("none", "a head of one channel cannot be rotated")}
        return {}

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.hidden_size % self.heads:
            fitting = [n for n in range(1, 17) if self.hidden_size % n == 0]
            raise Conflict(
                f"{self.heads} heads do not divide a hidden_size of {self.hidden_size}. "
                f"Take one of {fitting}",
                ("model.heads", "model.hidden_size"),
                never="none of {0} divides any hidden_size in {1}. Add one that does, such as 1",
                tolerated=True,
            )
        return self


def padding_bias(mask: Tensor) -> Tensor:
    """`[B, 1, 1, keys]`, to add to attention scores."""
    return torch.where(mask, 0.0, -torch.inf)[:, None, None]


class MultiHeadAttention(nn.Module):
    def __init__(self, width: int, heads: int, rotary: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.rotary = rotary
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor, bias: Tensor, memory: Tensor | None = None) -> Tensor:
        width = x.shape[2]
        if memory is None:  # one product for all three
            weight = torch.cat([self.query.weight, self.key.weight, self.value.weight])
            parts = F.linear(x, weight, F.pad(self.query.bias, (0, 2 * width))).chunk(3, 2)
        else:
            parts = self.query(x), self.key(memory), self.value(memory)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        if self.rotary:
            query, key = rotate(query), rotate(key)
        return self.output(_attend(query, key, value, bias).transpose(1, 2).flatten(2))


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Scaled dot-product attention. GPU kernels need heads zero-padded to a multiple of 8."""
    size = query.shape[3]
    padding = 0 if query.device.type == "cpu" else -size % 8
    if padding:
        query, key, value = (F.pad(part, (0, padding)) for part in (query, key, value))
    attended = F.scaled_dot_product_attention(
        query, key, value, bias.to(query.dtype), scale=size**-0.5
    )
    return attended[..., :size] if padding else attended


class SeparableConvolution(nn.Module):
    """A depthwise separable convolution, as in QANet."""

    def __init__(self, config: AttentionConfig, kernel: int) -> None:
        super().__init__()
        width = config.hidden_size
        self.depthwise = nn.Conv2d(
            width, width, (1, kernel), padding=(0, kernel // 2), groups=width, bias=False
        )
        self.pointwise = nn.Linear(width, width)
        self.activation = _ACTIVATIONS[config.activation]()

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        mix = self._sum_shifts if torch.compiler.is_compiling() else self._convolve
        return self.activation(self.pointwise(mix(x * mask[:, :, None])))

    def _convolve(self, x: Tensor) -> Tensor:
        # [B, T, width] is already a channels-last image of height 1, so nothing is copied.
        image = x.unsqueeze(1).permute(0, 3, 1, 2)
        return self.depthwise(image).permute(0, 2, 3, 1).squeeze(1)[:, : x.shape[1]]

    def _sum_shifts(self, x: Tensor) -> Tensor:
        """`_convolve` for torch's compiler, which fails on that image with a dynamic length."""
        taps = self.depthwise.weight.flatten(1).unbind(1)
        padded = F.pad(x, (0, 0, len(taps) // 2, len(taps) // 2))
        first, *rest = (padded.narrow(1, n, x.shape[1]) * tap for n, tap in enumerate(taps))
        return sum(rest, first)


class Residual(nn.Module):
    """A layer with its residual connection and LayerNorm."""

    def __init__(self, config: AttentionConfig, layer: nn.Module, survival: float) -> None:
        super().__init__()
        self.layer = layer
        self.survival = survival
        self.pre_norm = config.norm == "pre"
        self.norm = nn.LayerNorm(config.hidden_size)

    def forward(self, x: Tensor, weight: Weight, *arguments: Tensor | None) -> Tensor:
        if weight is not None:
            change = self.layer(self.norm(x) if self.pre_norm else x, *arguments)
            x = (
                x.addcmul(change, weight)
                if isinstance(weight, Tensor)
                else x.add(change, alpha=weight)
            )
        return x if self.pre_norm else self.norm(x)


class Block(nn.Module):
    """Convolutions, attention and a feed-forward layer."""

    def __init__(
        self,
        config: AttentionConfig,
        convolutions: int,
        kernel: int,
        rotary: bool,
        wrap: Callable[[nn.Module], Residual],
    ) -> None:
        super().__init__()
        width, inner = config.hidden_size, config.hidden_size * config.feedforward
        self.dropout = config.dropout
        self.convolutions = nn.ModuleList(
            wrap(SeparableConvolution(config, kernel)) for _ in range(convolutions)
        )
        self.attention = wrap(MultiHeadAttention(width, config.heads, rotary))
        activation = _ACTIVATIONS[config.activation]()
        self.feedforward = wrap(
            nn.Sequential(nn.Linear(width, inner), activation, nn.Linear(inner, width))
        )

    def forward(self, x: Tensor, mask: Tensor, bias: Tensor, memory: Tensor | None) -> Tensor:
        *weights, for_attention, for_feedforward = self._weights(x)
        for convolution, weight in zip(self.convolutions, weights, strict=True):
            x = convolution(x, weight, mask)
        return self.feedforward(self.attention(x, for_attention, bias, memory), for_feedforward)

    def _weights(self, x: Tensor) -> Sequence[Weight]:
        """Each layer's dropout and stochastic depth, drawn at once to launch fewer GPU kernels."""
        layers: list[Any] = [*self.convolutions, self.attention, self.feedforward]
        if not self.training:
            return [1.0] * len(layers)
        survivals, keep_rate = [layer.survival for layer in layers], 1 - self.dropout
        scales = [1 / (survival * keep_rate) for survival in survivals]
        weights: list[Any] = scales
        if self.dropout:
            weights = list(x.new_empty(len(layers), *x.shape).bernoulli_(keep_rate))
            torch._foreach_mul_(weights, scales)
        if min(survivals) == 1:
            return weights
        if torch.compiler.is_compiling():  # a compiled program runs the same layers every time
            draws = torch.rand(len(layers), device=x.device)
            return [weights[n] * (draws[n] < survivals[n]) for n in range(len(layers))]
        drawn = zip(weights, torch.rand(len(layers)).tolist(), survivals, strict=True)
        return [weight if draw < survival else None for weight, draw, survival in drawn]


class Encoder(nn.Module):
    """A stack of blocks that attend to their own input or, with `cross`, to another sequence.

    Sinusoids are added before the first `sinusoid_blocks` blocks.
    """

    def __init__(
        self,
        config: AttentionConfig,
        blocks: int,
        convolutions: int = 0,
        kernel: int = 1,
        sinusoid_blocks: int = 0,
        cross: bool = False,
    ) -> None:
        super().__init__()
        self.config = config
        self.positions = "none" if cross else config.positions
        self.sinusoid_blocks = sinusoid_blocks if self.positions == "sinusoidal" else 0
        layers = blocks * (convolutions + 2)
        survivals = (1 - (1 - config.survival) * (n + 1) / layers for n in range(layers))

        def wrap(layer: nn.Module) -> Residual:
            return Residual(config, layer, next(survivals))

        rotary = self.positions == "rotary"
        self.blocks = nn.ModuleList(
            Block(config, convolutions, kernel, rotary, wrap) for _ in range(blocks)
        )
        self.norm = nn.LayerNorm(config.hidden_size) if config.norm == "pre" else nn.Identity()

    def forward(
        self, x: Tensor, mask: Tensor, memory: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """`memory` is the other sequence and its mask."""
        bias = padding_bias(memory[1] if memory else mask)
        if self.positions == "distance":
            bias = bias + distance_penalty(x.shape[1], self.config.heads, x.device)
        if torch.is_autocast_enabled("cuda"):  # once, and not in every block
            bias = bias.to(torch.get_autocast_dtype("cuda"))
        source, signal = (
            x,
            sinusoids(x.shape[1], x.shape[2], x.device) if self.sinusoid_blocks else 0,
        )
        for number, block in enumerate(self.blocks):
            if number < self.sinusoid_blocks:
                x = x + signal
            x = block(x, mask, bias, memory[0] if memory else None)
            if self.config.skips:
                x = x + source
        return self.norm(x)
