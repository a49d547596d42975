"""Any Hugging Face encoder, with a layer for the answer's start and end."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from qa_models.data.batching.batches import TokenBatch
from qa_models.data.files.base_models import base_model_folder, import_transformers
from qa_models.data.tokenization.subwords import Piece, PretrainedTokenizer, saved_files
from qa_models.lengths import DEFAULT_MAX_QUESTION, SPARE_POSITIONS, question_capacity
from qa_models.reader import Reader, ReaderConfig, decay_groups
from qa_models.readers import encoders, hf_checkpoints
from qa_models.settings import MAX_TOKENS, Conflict, Equivalent, size_limit
from qa_models.size_limits import MAX_BLOCKS


class PretrainedConfig(ReaderConfig):
    ADJUSTABLE: ClassVar[set[str]] = ReaderConfig.ADJUSTABLE | {"frozen_blocks", "layer_decay"}

    name: Literal["pretrained"] = "pretrained"
    encoder: str = Field("FacebookAI/roberta-base", min_length=1)
    # How many of the lowest blocks are kept; all if not given.
    blocks: Annotated[int | None, size_limit(MAX_BLOCKS)] = Field(None, ge=1)
    # How many of the lowest blocks are frozen, along with the embeddings.
    frozen_blocks: Annotated[int, size_limit(MAX_BLOCKS)] = Field(0, ge=0)
    layer_decay: float = Field(1.0, gt=0, le=1)  # a block's lr, relative to the next one's
    dropout: float | None = Field(None, ge=0, lt=1)  # the encoder's own if not given
    window: Annotated[int, size_limit(MAX_TOKENS)] = Field(384, ge=2)
    max_answer: Annotated[int, size_limit(MAX_TOKENS)] = Field(30, ge=1)

    @property
    def tokenizer(self) -> str:
        return self.encoder

    def build(self, vector_width: int) -> Reader:
        return self.load(base_model_folder(self.encoder))

    def load(self, folder: Path) -> Reader:
        return Pretrained(self, folder)

    def width(self, reader: Any) -> int:
        return reader.network.config.hidden_size

    def check_against(self, start: str) -> None:
        folder = base_model_folder(start)
        blocks, positions = encoders.sizes(folder, start)
        for key in ("blocks", "frozen_blocks"):
            if (getattr(self, key) or 0) > blocks:
                raise Conflict(
                    f"{self.encoder} has only {blocks} blocks",
                    (f"model.{key}", "model.encoder"),
                    tolerated=True,
                )
        if positions:
            self._check_lengths(positions)
        self._check_blocks(folder, start)

    def equivalents(self, start: str) -> dict[str, Equivalent]:
        folder, found = base_model_folder(start), {}
        blocks, _ = encoders.sizes(folder, start)
        if self.blocks == blocks:
            found["blocks"] = Equivalent(None, f"the encoder has {blocks} blocks")
        if self.frozen_blocks == (self.blocks or blocks):
            found["layer_decay"] = Equivalent(None, "every block is frozen")
        if self.dropout is not None and encoders.dropout_rates(folder) <= {self.dropout}:
            found["dropout"] = Equivalent(None, "that is the encoder's own dropout")
        return found

    def _check_lengths(self, positions: int) -> None:
        """A usual question has to fit beside the whole window. A long one gets a shorter window."""
        room = positions - SPARE_POSITIONS
        usual = min(self.max_question, DEFAULT_MAX_QUESTION)
        if self.window + usual > room:
            raise Conflict(
                f"{self.encoder} reads {positions} tokens at once, so the window and a question "
                f"of {usual} tokens may add up to {room}",
                ("model.window", "model.max_question", "model.encoder"),
                tolerated=True,
            )
        longest = max(question_capacity(positions), room - self.window)
        if self.max_question > longest:
            raise Conflict(
                f"{self.encoder} reads {positions} tokens at once and needs some of them for the "
                f"context, so max_question may be at most {longest}",
                ("model.max_question", "model.window", "model.encoder"),
                tolerated=True,
            )

    def _check_blocks(self, folder: Path, start: str) -> None:
        by_depth = {"frozen_blocks": self.frozen_blocks > 0, "layer_decay": self.layer_decay < 1}
        used = [key for key, is_used in by_depth.items() if is_used]
        if not (self.blocks or used):
            return
        try:
            separate = encoders.has_separate_blocks(folder, self.blocks)
        except encoders.Unbuildable as error:
            raise Conflict(
                f"{start} cannot be built with {self.blocks or 'its'} blocks ({error})",
                ("model.blocks", "model.encoder"),
                tolerated=True,
            ) from error
        if used and not separate:
            raise Conflict(
                f"the blocks of {self.encoder} share their weights, so {used[0]} cannot tell them "
                "apart. Leave it out",
                (f"model.{used[0]}", "model.encoder"),
                tolerated=True,
            )

    @model_validator(mode="after")
    def _check_frozen_blocks(self) -> Self:
        if self.blocks and self.frozen_blocks > self.blocks:
            raise Conflict(
                f"{self.frozen_blocks} blocks cannot be frozen when {self.blocks} are kept",
                ("model.frozen_blocks", "model.blocks"),
                tolerated=True,
            )
        return self


@cache
def _sdpa_without_sync() -> str:
    """Register a variant of transformers' `sdpa` that never syncs with the GPU; return its name.

    transformers leaves out a mask that holds no padding. To find that out on a GPU, it has to wait
    until all the work before it is done.
    """
    library, name = import_transformers(), "sdpa_qatune"
    usual_mask = library.AttentionMaskInterface()["sdpa"]

    def mask(*arguments: Any, **options: Any) -> Tensor | None:
        given = options.get("attention_mask")
        if given is not None and given.device.type != "cpu":
            options |= {"allow_is_bidirectional_skip": False, "allow_is_causal_skip": False}
        return usual_mask(*arguments, **options)

    library.AttentionInterface.register(name, library.AttentionInterface()["sdpa"])
    library.AttentionMaskInterface.register(name, mask)
    return name


class Pretrained(Reader):
    def __init__(self, config: PretrainedConfig, folder: Path) -> None:
        super().__init__()
        settings = encoders.read_settings(folder, config.blocks)
        self.network, _ = hf_checkpoints.load_network(folder, settings, str(folder))
        self.position_limit = encoders.positions(settings)
        if self.network.config._attn_implementation == "sdpa":
            self.network.set_attn_implementation(_sdpa_without_sync())
        self._subwords, self._layer_decay = PretrainedTokenizer(folder), config.layer_decay
        before, _, between, _, after = self._subwords.template
        # The special tokens as rows of id, segment and mask. As a buffer, they move with the model.
        special = torch.tensor([[*piece, 1] for piece in (*before, *between, *after)])
        self.special: Tensor
        self.register_buffer("special", special.long().view(-1, 3), persistent=False)
        if config.dropout is not None:
            encoders.set_dropout(self.network, config.dropout)
        levels = encoders.by_depth(self.network)
        for depth, parameters in enumerate(levels[:-1]):
            for parameter in parameters:
                parameter.requires_grad_(not config.frozen_blocks or depth > config.frozen_blocks)

    def forward(self, batch: TokenBatch) -> Tensor:
        tokens, segments, mask, context_positions = self._pack(batch)
        inputs = {"token_type_ids": segments} if self._subwords.has_segments else {}
        output = self.network(input_ids=tokens, attention_mask=mask.long(), **inputs)
        logits = torch.stack([output.start_logits, output.end_logits], 2).float()
        # All tokens outside the context together stand for "no answer", whose logit is 0 here.
        # Training is then the usual cross-entropy over the whole sequence.
        outside = mask & ~torch.zeros_like(mask).scatter(1, context_positions, batch.context_mask)
        no_answer = logits.masked_fill(~outside[:, :, None], -torch.inf).logsumexp(1, keepdim=True)
        return logits.gather(1, context_positions[:, :, None].expand(-1, -1, 2)) - no_answer

    def _pack(self, batch: TokenBatch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Pack question and context into one sequence a row, padded at its end.

        Returns token ids, segment ids, the mask, and the positions of the context's tokens.
        """
        before, question_piece, between, context_piece, after = self._subwords.template
        device, rows = batch.context.device, batch.context.shape[0]

        def text(tokens: Tensor, piece: Piece, mask: Tensor) -> Tensor:
            return torch.stack([tokens, torch.full_like(tokens, piece[1]), mask.long()], 2)

        fixed = self.special.expand(rows, -1, -1).split([len(before), len(between), len(after)], 1)
        parts = [fixed[0], text(batch.question, question_piece, batch.question_mask), fixed[1]]
        parts += [text(batch.context, context_piece, batch.context_mask), fixed[2]]
        spread = torch.cat(parts, 1)  # [B, L, 3], with padding inside
        order = spread[:, :, 2].argsort(dim=1, descending=True, stable=True)
        context_positions = len(before) + batch.question_mask.sum(1, keepdim=True) + len(between)
        context_positions = context_positions + torch.arange(batch.context.shape[1], device=device)
        if self.position_limit:
            # One row's long question and another's long window may together pad a batch past the
            # encoder's positions. No row has a token in the last half of the spare ones.
            width = self.position_limit - SPARE_POSITIONS // 2
            order, context_positions = order[:, :width], context_positions.clamp(max=width - 1)
        tokens, segments, real = spread.gather(1, order[:, :, None].expand(-1, -1, 3)).unbind(2)
        return (
            tokens.masked_fill(real == 0, self._subwords.padding),
            segments,
            real > 0,
            context_positions,
        )

    def parameter_groups(self) -> list[dict[str, Any]]:
        levels = encoders.by_depth(self.network)
        return [
            group | {"lr_scale": self._layer_decay ** (len(levels) - 1 - depth)}
            for depth, parameters in enumerate(levels)
            for group in decay_groups([p for p in parameters if p.requires_grad])
            if group["params"]
        ]

    def frozen_names(self) -> set[str]:
        return {name for name, weight in self.named_parameters() if not weight.requires_grad}

    def files(self) -> dict[str, bytes]:
        return saved_files(self.network)
