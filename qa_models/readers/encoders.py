"""What differs between families of Hugging Face encoders: their settings, blocks and dropout."""

import re
from collections.abc import Callable, Iterator
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from qa_models import size_limits
from qa_models.data.files.base_models import import_transformers, quiet_transformers
from qa_models.data.files.local import read_json
from qa_models.data.tokenization.subwords import PretrainedTokenizer
from qa_models.errors import InputError
from qa_models.readers import hf_checkpoints

# Settings that may list one value for each block: ModernBERT's and Longformer's.
_PER_BLOCK_SETTINGS = ("layer_types", "attention_window")
# The parameters below the first block. DeBERTa has a norm for its relative positions, and may have
# a convolution.
_BELOW_THE_BLOCKS = re.compile(r"embed|\.encoder\.(LayerNorm|conv)\.")
_Result = TypeVar("_Result")


class Unbuildable(Exception):
    """transformers cannot build a network from these settings."""


def _cached_until_changed(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Cache a function of a folder until its files change, as when a notebook saves over them."""

    @cache
    def cached(_: frozenset[tuple[str, int, int]], *arguments: Any) -> _Result:
        return function(*arguments)

    @wraps(function)
    def checked(folder: Path, *arguments: Any) -> _Result:
        paths = (*folder.glob("*.json"), *folder.glob("*.safetensors"))
        files = {path.name: path.stat() for path in paths if path.is_file()}
        state = frozenset((name, each.st_size, each.st_mtime_ns) for name, each in files.items())
        return cached(state, folder, *arguments)

    return checked


@quiet_transformers()
def read_settings(folder: Path, blocks: int | None = None) -> Any:
    """The encoder's transformers config, with only its lowest `blocks`."""
    size_limits.check_encoder_settings(folder / "config.json", read_json(folder / "config.json"))
    settings = import_transformers().AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if blocks:
        for key in _PER_BLOCK_SETTINGS:
            if isinstance(values := getattr(settings, key, None), list):
                setattr(settings, key, values[:blocks])
        settings.num_hidden_layers = blocks
    settings.num_labels = 2
    return settings


@_cached_until_changed
def sizes(folder: Path, name: str) -> tuple[int, int]:
    """Check that the encoder is usable, and return its blocks and positions (0 if unlimited)."""
    library = import_transformers()
    hf_checkpoints.check_files(folder, name)
    try:
        settings = read_settings(folder)
    except InputError:
        raise
    except Exception as error:  # the library raises many kinds, with no common base
        raise InputError(f"{name}: transformers cannot read it ({error}).") from error
    if settings.is_encoder_decoder or (
        type(settings) not in library.MODEL_FOR_QUESTION_ANSWERING_MAPPING
    ):
        raise InputError(f"{name}: is a {settings.model_type}, and not an encoder that can answer.")
    known = getattr(settings, "vocab_size", None)
    if known and (largest := PretrainedTokenizer(folder).largest_id) >= known:
        raise InputError(
            f"{name}: its tokenizer has {largest + 1:,} tokens, and its weights know only "
            f"{known:,}. The two do not belong together."
        )
    missing_head(folder, name)  # which refuses any other missing weight
    return settings.num_hidden_layers, positions(settings)


def positions(settings: Any) -> int:
    """How many tokens the encoder can read at once; 0 if it has no limit."""
    return max(0, getattr(settings, "max_position_embeddings", 0))


@_cached_until_changed
def missing_head(folder: Path, name: str) -> list[str]:
    """The weights of the answer head that the checkpoint lacks; none if it can answer."""
    with torch.random.fork_rng(devices=[]):
        return hf_checkpoints.load_network(folder, read_settings(folder), name)[1]


@_cached_until_changed
def has_separate_blocks(folder: Path, blocks: int | None) -> bool:
    """False where blocks share their weights, as ALBERT's do."""
    return len(_blocks(_skeleton(folder, blocks))) > 0


@_cached_until_changed
def dropout_rates(folder: Path) -> frozenset[float]:
    """The encoder's own values of the rates that `set_dropout` replaces."""
    return frozenset(getattr(*place) for place in _dropout_attributes(_skeleton(folder, None)))


@quiet_transformers()
def _skeleton(folder: Path, blocks: int | None) -> Any:
    """The network on the meta device. No weights are read or made."""
    auto_model = import_transformers().AutoModelForQuestionAnswering
    try:
        with torch.device("meta"):
            return auto_model.from_config(read_settings(folder, blocks))
    except Exception as error:  # the library raises many kinds, with no common base
        raise Unbuildable(str(error).strip().partition("\n")[0]) from error


def by_depth(network: Any) -> list[list[nn.Parameter]]:
    """The parameters of the embeddings, of each block, and of what follows the blocks."""
    blocks = _blocks(network)
    depths = {p: n for n, block in enumerate(blocks, 1) for p in block.parameters()}
    levels: list[list[nn.Parameter]] = [[] for _ in range(len(blocks) + 2)]
    for name, parameter in network.named_parameters():
        levels[depths.get(parameter, 0 if _BELOW_THE_BLOCKS.search(name) else -1)].append(parameter)
    return levels


def _blocks(network: Any) -> nn.ModuleList:
    stacks = (module for module in network.modules() if isinstance(module, nn.ModuleList))
    count = network.config.num_hidden_layers
    return next((stack for stack in stacks if len(stack) == count), nn.ModuleList())


def set_dropout(network: nn.Module, rate: float) -> None:
    for module, key in _dropout_attributes(network):
        setattr(module, key, rate)


def _dropout_attributes(network: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            yield module, "p"
        for key in ("dropout", "attention_dropout"):  # Longformer's and ModernBERT's attention
            if isinstance(getattr(module, key, None), float):
                yield module, key
