"""Hyperparameter search for extractive question answering."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qatune.collisions import refuse_collisions

# Imported on first use, so that reading a run loads neither torch nor Ray.
_MODULES = {
    "InputError": "qa_models.errors",
    "Observer": "cluster.search.observer",
    "Run": "qatune.analysis.run",
    "SearchFailed": "cluster.errors",
    "SpecError": "search_spaces.errors",
    "check": "qatune.api.search",
    "compare": "qatune.analysis.run",
    "evaluate": "qatune.api.evaluate",
    "export_onnx": "qatune.api.export",
    "fit": "qatune.api.fit",
    "inspect_data": "qatune.api.inspect_data",
    "launch_files": "qatune.api.launch_files",
    "load_model": "qatune.api.load_model",
    "load_run": "qatune.analysis.run",
    "logs": "qatune.api.status",
    "predict": "qatune.api.predict",
    "resume": "qatune.api.search",
    "retrain": "qatune.api.retrain",
    "search": "qatune.api.search",
    "status": "qatune.api.status",
    "stop": "qatune.api.status",
    "submit": "qatune.api.search",
    "train": "qatune.api.train",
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
    "fit",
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
    from qatune.api.evaluate import evaluate
    from qatune.api.export import export_onnx
    from qatune.api.fit import fit
    from qatune.api.inspect_data import inspect_data
    from qatune.api.launch_files import launch_files
    from qatune.api.load_model import load_model
    from qatune.api.predict import predict
    from qatune.api.retrain import retrain
    from qatune.api.search import check, resume, search, submit
    from qatune.api.status import logs, status, stop
    from qatune.api.train import train
    from search_spaces.errors import SpecError


def __getattr__(name: str) -> Any:
    if name == "__version__":
        refuse_collisions()
        return import_module("cluster.versions").VERSION
    if name not in _MODULES:
        raise AttributeError(f"module 'qatune' has no attribute {name!r}")
    refuse_collisions()
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
