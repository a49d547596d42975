"""Extractive question answering: data, layers, readers, decoding and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qa_models.errors import InputError

# The public API for writing a reader. It is imported lazily, since it needs torch.
_LAZY_IMPORTS = {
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
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'qa_models' has no attribute {name!r}")
    return getattr(import_module(_LAZY_IMPORTS[name]), name)
