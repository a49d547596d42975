"""Test F1 from 400 labels: `own-data` and `retrain` against `transformers.Trainer`."""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import qatune
from benchmarks.few_labels import sets
from benchmarks.few_labels.ours import tune
from benchmarks.few_labels.peer import fine_tune
from benchmarks.support.processes import alone
from qa_models.data.formats.writers import questions_file

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
_COLUMNS = (
    "Set, split",
    "qatune's model",
    *(f"{what}: {side}" for what in ("F1", "CPU minutes") for side in ("qatune", "same", "Distil")),
    "Time to answer, over DistilBERT's",
)


def cached(path: Path, test: Path, work: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """One side's result with its `f1`. It runs in a new process, unless `path` has it already."""
    if not path.exists():
        path.write_text(json.dumps(alone(work, *arguments)))
    found = json.loads(path.read_text())
    return found | {"f1": qatune.evaluate(test, found["answers"]).f1}


def compare(folder: Path, given: argparse.Namespace) -> tuple[str, list[float]]:
    """The model that qatune chose, and the figures of one split."""
    labels, test, run = folder / "labels.jsonl", folder / "test.jsonl", folder / "run"
    overrides = {"search.concurrency": given.workers, "train.cpu_bfloat16": given.bfloat16}
    ours = cached(folder / "qatune.json", test, tune, labels, test, run, overrides)
    for weights in (*run.glob("**/checkpoints"), *run.glob("best*")):
        shutil.rmtree(weights)
    same, distilbert = (
        cached(
            folder / f"trainer-{name.rpartition('/')[2]}.json",
            test,
            *(fine_tune, name, labels, test, given.bfloat16),
        )
        for name in (ours["encoder"], DISTILBERT)
    )
    sides = ours, same, distilbert
    figures = [*(side["f1"] for side in sides), *(side["seconds"] / 60 for side in sides)]
    return ours["encoder"], [*figures, same["answer_seconds"] / distilbert["answer_seconds"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in sets.READERS:
        parser.add_argument(f"--{name}", type=Path, nargs="+", metavar="FILE", help="its files")
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1], help="their seeds")
    parser.add_argument("--workers", type=int, default=2, help="qatune's trainings at a time")
    parser.add_argument("--bfloat16", action="store_true", help="all sides train in it")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/few-labels"), help="empty it to rerun"
    )
    given, rows = parser.parse_args(), []
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|", flush=True)
    for seed in given.splits:
        for name in (name for name in sets.READERS if getattr(given, name)):
            folder = given.out.absolute() / f"{name}-{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            parts = sets.split(sets.READERS[name](getattr(given, name)), seed)
            for stem, questions in zip(("labels", "test"), parts, strict=True):
                (folder / f"{stem}.jsonl").write_bytes(questions_file(questions, ".jsonl"))
            encoder, figures = compare(folder, given)
            rows.append(figures)
            _print_row(f"{name}, {seed}", encoder.rpartition("/")[2], figures)
    _print_row("Mean", "", [fmean(column) for column in zip(*rows, strict=True)])


def _print_row(name: str, model: str, figures: list[float]) -> None:
    print(f"| {name} | {model} | {' | '.join(f'{each:.1f}' for each in figures)} |", flush=True)


if __name__ == "__main__":
    main()
