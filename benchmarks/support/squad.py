"""What the benchmarks on SQuAD share: their data arguments, and a resumable search."""

import argparse
from pathlib import Path
from typing import Any

import qatune

_DEFAULTS = {
    "train": "rajpurkar/squad",
    "test": "rajpurkar/squad",
    "vectors": "hf://stanfordnlp/glove/glove.6B.zip#glove.6B.50d.txt",
}


def squad_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for role, default in _DEFAULTS.items():
        parser.add_argument(f"--{role}", default=default, help=f"data.{role} (default: {default})")
    parser.add_argument("--workers", type=int, default=2, help="trainings at a time")
    return parser


def data_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    return {f"data.{role}": getattr(arguments, role) for role in _DEFAULTS}


def finish_search(spec: Path, out: Path, overrides: dict[str, Any]) -> qatune.Run:
    """Run a search into `out`, or resume the one that is there."""
    return (
        qatune.resume(out) if (out / "run.json").exists() else qatune.search(spec, out, overrides)
    )
