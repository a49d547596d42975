"""Hyperparameter search for extractive question answering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Imported on first use, so that reading a run loads neither torch nor Ray.
_HOMES = {
    "InputError": "qa_models.errors",
    "Observer": "cluster.observer",
    "Run": "qatune.analysis.run",
    "SearchFailed": "cluster.errors",
    "SpecError": "search_spaces.errors",
    "check": "qatune.searching",
    "evaluate": "qatune.scoring",
    "load_model": "qatune.predicting",
    "load_run": "qatune.analysis.run",
    "predict": "qatune.predicting",
    "resume": "qatune.searching",
    "retrain": "qatune.training",
    "search": "qatune.searching",
    "train": "qatune.training",
}
__all__ = [
    "InputError",
    "Observer",
    "Run",
    "SearchFailed",
    "SpecError",
    "check",
    "evaluate",
    "load_model",
    "load_run",
    "predict",
    "resume",
    "retrain",
    "search",
    "train",
]

if TYPE_CHECKING:
    from cluster.errors import SearchFailed
    from cluster.observer import Observer
    from qa_models.errors import InputError
    from qatune.analysis.run import Run, load_run
    from qatune.predicting import load_model, predict
    from qatune.scoring import evaluate
    from qatune.searching import check, resume, search
    from qatune.training import retrain, train
    from search_spaces.errors import SpecError


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qatune' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
