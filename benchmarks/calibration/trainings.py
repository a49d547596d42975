"""What following the advice on length and labels gains, on real trainings of a small BiDAF."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import qatune
from benchmarks.calibration.following import Outcome
from qa_models.data.examples.questions import Question
from qa_models.data.formats.writers import questions_file
from qa_models.dataset.sources import read_questions
from qatune.analysis.audit.recommendation import FACTOR, Training
from search_spaces.yaml_io import load
from trainables.state.progress import Evaluation

_EXAMPLES = 600, 1800, 5400
_VALIDATION_QUESTIONS, _TEST_QUESTIONS, _BASE_EXAMPLES = 200, 600, 30_000


@dataclass(frozen=True)
class Setup:
    """One data set and one config, whose trainings are kept in `folder`."""

    folder: Path
    pool: list[Question]  # the test questions, those of validation, and then the labels
    spec: dict[str, Any]

    def train(self, labels: int, examples: int) -> tuple[Training, float]:
        """The training as the advice sees it, and its F1 on the test questions."""
        stored = self.folder / f"{labels}-{examples}.json"
        if not stored.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            held_out = _TEST_QUESTIONS + _VALIDATION_QUESTIONS
            parts = {"test": self.pool[:_TEST_QUESTIONS], "train": self.pool[-labels:]}
            parts["validation"] = self.pool[_TEST_QUESTIONS:held_out]
            changes: dict[str, Any] = {"train.examples": examples}
            for role, questions in parts.items():
                (self.folder / f"{role}.jsonl").write_bytes(questions_file(questions, ".jsonl"))
                changes[f"data.{role}"] = str(self.folder / f"{role}.jsonl")
            result = qatune.train(self.spec, self.folder / "model", changes, overwrite=True)
            stored.write_text(json.dumps(result.summary()))
        found = json.loads(stored.read_text())
        curve = [Evaluation(**each) for each in found["evaluations"]]
        facts = examples / labels, "init_from" in self.spec["train"], _VALIDATION_QUESTIONS
        return Training(curve, examples, labels, *facts), (found["test"] or {"f1": 0})["f1"]

    def outcomes(self, sizes: tuple[int, ...]) -> Iterator[Outcome]:
        for labels, examples in ((n, length) for n in sizes for length in _EXAMPLES):
            training, f1 = self.train(labels, examples)
            seen_once = replace(training, curve=training.curve[-1:])
            for kind, each in (("", training), (", from a single score", seen_once)):
                if each.should_be_longer:
                    gain = self.train(labels, FACTOR * examples)[1] - f1
                    yield Outcome(f"longer training{kind}", gain)
            if training.needs_labels and not training.should_be_longer:
                yield Outcome("more labels", self.train(FACTOR * labels, FACTOR * examples)[1] - f1)


def outcomes(squad: str, policyqa: str, vectors: str, seeds: range, out: Path) -> list[Outcome]:
    """From scratch on SQuAD, and fine-tuned on PolicyQA. Each seed draws the questions anew."""
    best = load("squad-cpu-best").plain() | {"data": {"vectors": vectors}}
    if not (base := out / "base").exists():
        changes = {"data.train": squad, "data.validation_limit": 300}
        qatune.train(best, base, changes | {"train.examples": _BASE_EXAMPLES})
    found = []
    for seed in seeds:
        small = {"batch_size": 16, "seed": seed, "stop_on_collapse": False}
        scratch = best | {"train": best["train"] | small}
        tuning = {"train": small | {"init_from": str(base), "lr": 5e-4, "warmup_share": 0.1}}
        for name, source, spec, sizes in (
            ("squad", squad, scratch, (300, 900, 2700)),
            ("policyqa", policyqa, tuning, (100, 300, 900)),
        ):
            setup = Setup(out / f"{name}-{seed}", _by_document(source, seed), spec)
            found += setup.outcomes(sizes)
    return found


def _by_document(source: str, seed: int) -> list[Question]:
    """The questions, with the documents in a random order."""
    questions = read_questions(source)
    return sorted(questions, key=lambda each: random.Random(f"{seed} {each.title}").random())
