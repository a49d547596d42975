"""Extractive question answering: data, layers, readers, decoding and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError

# What a reader of the user's own is made of. Imported on first use, since it needs torch.
_HOMES = {
    "Batch": "qa_models.data.batching.batches",
    "Conflict": "qa_models.settings",
    "Reader": "qa_models.reader",
    "WordEmbedding": "qa_models.layers.embedding",
    "WordReaderConfig": "qa_models.reader",
}
__all__ = ["Batch", "Conflict", "InputError", "Reader", "WordEmbedding", "WordReaderConfig"]

if TYPE_CHECKING:
    from qa_models.data.batching.batches import Batch
    from qa_models.layers.embedding import WordEmbedding
    from qa_models.reader import Reader, WordReaderConfig
    from qa_models.settings import Conflict


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qa_models' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
