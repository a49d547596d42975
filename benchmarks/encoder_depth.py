"""Validation F1 of an encoder with all its blocks trained, and truncated and partly frozen."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import qatune


class Training(NamedTuple):
    blocks: int
    frozen_blocks: int
    examples: int


# The first two take about the same time, and so do the last two.
_TRAININGS = (
    Training(12, 0, 5_000),
    Training(8, 4, 11_000),
    Training(6, 0, 14_000),
    Training(4, 2, 30_000),
)


def spec_of(training: Training, encoder: str, train_file: str, seed: int) -> dict[str, Any]:
    return {
        "name": "encoder-depth",
        "data": {"train": train_file, "validation_limit": 800},
        "model": {
            "name": "pretrained",
            "encoder": encoder,
            "blocks": training.blocks,
            "frozen_blocks": training.frozen_blocks,
            "layer_decay": 0.92,
            "dropout": 0,
        },
        "train": {
            "examples": training.examples,
            "batch_size": 8,
            "lr": 4e-4,
            "warmup_share": 0.1,
            "clip": 1,
            "cpu_bfloat16": True,
            "stop_on_collapse": False,
            "seed": seed,
        },
    }


def measure(given: argparse.Namespace, training: Training) -> dict[str, float]:
    """Train on one thread, unless `given.out` has the result already."""
    path = given.out / f"{'-'.join(map(str, training))}-seed-{given.seed}.json"
    if not path.exists():
        plan = qatune.check(spec_of(training, given.encoder, given.train, given.seed))
        job = plan.job(plan.spec.single().flat(), str(plan.data.folder))
        trainer = job.model_copy(update={"threads": 1, "rungs": []}).build_trainer(None)
        while trainer.progress.state == "running":
            trainer.advance()
        progress = trainer.progress
        found = {"f1": progress.evaluations[-1].f1, "seconds": progress.train_seconds}
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", default="rajpurkar/squad", help="data.train")
    parser.add_argument("--encoder", default="intfloat/e5-small-v2", help="of 12 blocks or more")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2, help="trainings at a time")
    parser.add_argument("--out", type=Path, default=Path("runs/depth"), help="empty it to rerun")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    qatune.check(spec_of(_TRAININGS[0], given.encoder, given.train, given.seed))  # downloads once

    print(
        "| Blocks | Frozen | Examples | Validation F1 | Seconds of training |\n" + "|---" * 5 + "|"
    )
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        results = pool.map(partial(measure, given), _TRAININGS)
        for (blocks, frozen, examples), found in zip(_TRAININGS, results, strict=True):
            scores = f"{found['f1']:.1f} | {found['seconds']:.0f}"
            print(f"| {blocks} | {frozen} | {examples:,} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
