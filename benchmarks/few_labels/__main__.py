"""Test F1 from 400 labels: `own-data` and `retrain` against `transformers.Trainer`."""

import argparse
import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, stdev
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
    "Its time to answer in the peer's loop, over DistilBERT's",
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
    given, rows = parser.parse_args(), dict[tuple[str, int], list[float]]()
    print(f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|", flush=True)
    for seed in given.splits:
        for name in (name for name in sets.READERS if getattr(given, name)):
            folder = given.out.absolute() / f"{name}-{seed}"
            folder.mkdir(parents=True, exist_ok=True)
            parts = sets.split(sets.READERS[name](getattr(given, name)), seed)
            for stem, questions in zip(("labels", "test"), parts, strict=True):
                _write_once(folder / f"{stem}.jsonl", questions_file(questions, ".jsonl"))
            _write_once(folder / "bfloat16.txt", str(given.bfloat16).encode())
            encoder, rows[name, seed] = compare(folder, given)
            _print_row(f"{name}, {seed}", encoder.rpartition("/")[2], rows[name, seed])
    _print_row("Mean", "", [fmean(column) for column in zip(*rows.values(), strict=True)])
    for column, peer in ((1, "the same model"), (2, "DistilBERT")):
        _print_gains(peer, {key: row[0] - row[column] for key, row in rows.items()})


def _write_once(path: Path, content: bytes) -> None:
    if path.exists() and path.read_bytes() != content:
        raise SystemExit(f"{path}: is of other data or flags. Give another --out.")
    path.write_bytes(content)


def _print_row(name: str, model: str, figures: list[float]) -> None:
    *others, ratio = figures
    cells = [name, model, *(f"{each:.1f}" for each in others), f"{ratio:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_gains(peer: str, gains: dict[tuple[str, int], float]) -> None:
    error = stdev(gains.values()) / math.sqrt(len(gains)) if len(gains) > 1 else math.nan
    by_set = ", ".join(
        f"{name} {fmean(gain for (of, _), gain in gains.items() if of == name):+.1f}"
        for name in dict.fromkeys(name for name, _ in gains)
    )
    print(f"\nOver {peer}: {fmean(gains.values()):+.1f} F1, standard error {error:.1f}; {by_set}.")


if __name__ == "__main__":
    main()
