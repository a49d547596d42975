"""A small reader on long documents: F1 before and after tuning, and how well its time is foreseen.

    python -m benchmarks.long_documents 200423_covidQA.json --out runs/long

A fifth of the documents is held out as test data, on which nothing is chosen.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import qatune
from qa_models.data.examples.questions import Question
from qa_models.data.examples.repairs import repair
from qa_models.data.schema import layouts
from qa_models.dataset import sources, split
from qa_models.inference.trained_model import TrainedModel
from qa_models.scoring.metrics import score_answer

_READER = {"name": "bidaf", "hidden_size": 16, "narrow_flow": True}
_SHORT_CONTEXTS = {"model.max_answer": 15, "train.windows_per_question": 1, "train.epochs": 1}
_SEARCH = {
    "model.window": {"choice": [200, 400]},
    "model.dropout": {"uniform": [0, 0.3]},
    "model.trained_words": {"choice": [100, 1000]},
    "train.batch_size": 16,
    "train.lr": {"log": [1e-3, 3e-2]},
    "train.optimizer": {"choice": ["adamw", "muon"]},
    "search.trials": 9,
    "search.concurrency": 1,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="questions about long documents, such as COVID-QA's")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    arguments = parser.parse_args()
    out = arguments.out.absolute()
    out.mkdir(parents=True)
    rest, test = split.split(repair(sources.read_questions(arguments.data)).usable, 0.2)
    (out / "train.jsonl").write_text("".join(map(layouts.to_line, rest)))
    data = {"train": str(out / "train.jsonl"), "validation": 0.2, "validation_limit": 150}
    spec = {"data": data, "model": _READER}
    lines = qatune.check(spec).describe()
    for label in ("train", "validation", "answers", "windows"):
        print(f"{label}: {lines[label]}")
    print(f"test: {len(test)} questions", flush=True)

    short = qatune.load_model(qatune.train(spec, out / "short", _SHORT_CONTEXTS).folder)
    before = _report("with the defaults for short contexts", short, test)
    before = _report("with the defaults", _timed_training(spec, out / "defaults"), test, before)
    run = qatune.search(spec, out / "search", _SEARCH)
    assert run.winner
    print("the winner:", {key: run.winner.config[key] for key in run.record.info.searched})
    tuned = qatune.load_model(qatune.retrain(run.folder, refit=False).folder)
    before = _report("tuned", tuned, test, before)
    limited = replace(tuned, config=tuned.config.model_copy(update={"max_answer": 15}))
    _report("tuned, but with a max_answer of 15", limited, test, before)


def _timed_training(spec: dict[str, Any], folder: Path) -> TrainedModel:
    """The estimate and the training go by processor time, which other work does not stretch."""
    with mock.patch("time.perf_counter", time.process_time):
        smoke = qatune.check(spec, smoke=True).smoke
        progress = qatune.train(spec, folder).progress
    assert smoke
    print(
        f"a trial: estimated at {smoke.tries[0]['trial_seconds']:.0f} s, took "
        f"{progress.seconds:.0f} s, of which {progress.train_seconds:.0f} s were training"
    )
    return qatune.load_model(folder)


def _report(
    label: str, model: TrainedModel, test: list[Question], before: np.ndarray | None = None
) -> np.ndarray:
    """Print a model's test scores, and return each question's F1."""
    answers = model.answer_all(test)
    pairs = zip(test, answers, strict=True)
    em, f1 = 100 * np.array([score_answer(question, found.answer) for question, found in pairs]).T
    line = f"{label}: {em.mean():.1f} EM, {f1.mean():.1f} F1"
    if before is not None:
        error = (f1 - before).std(ddof=1) / len(test) ** 0.5
        line += f", a gain of {(f1 - before).mean():.1f} with a standard error of {error:.1f}"
    print(line, flush=True)
    return f1


if __name__ == "__main__":
    main()
