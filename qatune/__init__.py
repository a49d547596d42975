"""Hyperparameter search for extractive question answering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qatune.collisions import refuse_collisions

# Imported on first use, so that reading a run loads neither torch nor Ray.
_HOMES = {
    "InputError": "qa_models.errors",
    "Observer": "cluster.search.observer",
    "Run": "qatune.analysis.run",
    "SearchFailed": "cluster.errors",
    "SpecError": "search_spaces.errors",
    "check": "qatune.searching",
    "compare": "qatune.analysis.run",
    "evaluate": "qatune.scoring",
    "export_onnx": "qatune.exporting",
    "inspect_data": "qatune.inspecting",
    "launch_files": "qatune.launching",
    "load_model": "qatune.loading",
    "load_run": "qatune.analysis.run",
    "logs": "qatune.watching",
    "predict": "qatune.predicting",
    "resume": "qatune.searching",
    "retrain": "qatune.retraining",
    "search": "qatune.searching",
    "status": "qatune.watching",
    "stop": "qatune.watching",
    "submit": "qatune.searching",
    "train": "qatune.training",
}
__all__ = [
    "InputError",
    "Observer",
    "Run",
    "SearchFailed",
    "SpecError",
    "check",
    "compare",
    "evaluate",
    "export_onnx",
    "inspect_data",
    "launch_files",
    "load_model",
    "load_run",
    "logs",
    "predict",
    "resume",
    "retrain",
    "search",
    "status",
    "stop",
    "submit",
    "train",
]

if TYPE_CHECKING:
    from cluster.errors import SearchFailed
    from cluster.search.observer import Observer
    from qa_models.errors import InputError
    from qatune.analysis.run import Run, compare, load_run
    from qatune.exporting import export_onnx
    from qatune.inspecting import inspect_data
    from qatune.launching import launch_files
    from qatune.loading import load_model
    from qatune.predicting import predict
    from qatune.retraining import retrain
    from qatune.scoring import evaluate
    from qatune.searching import check, resume, search, submit
    from qatune.training import train
    from qatune.watching import logs, status, stop
    from search_spaces.errors import SpecError


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qatune' has no attribute {name!r}")
    refuse_collisions()
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
