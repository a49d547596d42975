"""Extractive question answering: data, layers, readers, decoding and metrics."""

from qa_models.errors import InputError

__all__ = ["InputError"]
