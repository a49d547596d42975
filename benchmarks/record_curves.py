"""Record the full learning curves of random configs of a space in benchmarks/curves/.

Each finished training is kept in `--out`, so an interrupted recording resumes.
"""

import argparse
import gzip
import json
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import Any

from cluster.spec.plan import Plan, make_plan
from cluster.spec.spec import load_spec
from qa_models.inference.answers import summarise
from search_spaces.space import Config
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer

CURVES = Path(__file__).parent / "curves"
# The search's prior and defaults come from these tables. Any other is only ever reported.
DESIGN_TABLES = "attention", "readers", "mixed"
_TEST_QUESTIONS = 400
# The first few configs are trained again on other seeds, to show how much of a score is noise.
_REPEATED_CONFIGS, _OTHER_SEEDS = 3, (1, 2)


def read_curves(name: str) -> list[dict[str, Any]]:
    """For each run: its `config`, `state`, `cpu_seconds`, `evaluations` and `history`.

    Where the space has test data, a completed run also has `test` scores.
    """
    with gzip.open(CURVES / f"{name}.jsonl.gz", "rt") as lines:
        return [json.loads(line) for line in lines]


def rounded(point: dict[str, Any]) -> dict[str, Any]:
    return {k: float(f"{v:.5g}") if isinstance(v, float) else v for k, v in point.items()}


@cache
def _plan(name: str, overrides: tuple[str, ...]) -> Plan:
    return make_plan(load_spec(CURVES / f"{name}.yaml", overrides))


def _record(name: str, overrides: tuple[str, ...], out: Path, number: int, config: Config) -> str:
    """Train one config, unless that was done before, and return its row of the table."""
    path = out / name / f"{number}.json"
    if path.exists():
        return path.read_text()
    plan = _plan(name, overrides)
    trainer = Trainer(TrialConfig.from_flat(config), plan.data, plan.rungs)
    progress = trainer.progress
    while progress.state == "running":
        trainer.advance()
    row = progress.model_dump(include={"state", "cpu_seconds", "train_seconds"}) | {
        "number": number,
        "config": config,
        "evaluations": [rounded(scores.model_dump()) for scores in progress.evaluations],
        "history": [rounded(point.model_dump()) for point in trainer.history],
    }
    if progress.state == "completed" and (test := plan.test_set()):
        questions = Random(0).sample(test.questions, min(_TEST_QUESTIONS, len(test.questions)))
        row["test"] = rounded(summarise(questions, trainer.model().answer_all(questions)))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(row) + "\n")
    return path.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space", choices=[path.stem for path in CURVES.glob("*.yaml")])
    parser.add_argument("--set", action="append", default=[], help="such as data.train=FILE")
    parser.add_argument("--workers", type=int, default=2, help="trainings at a time")
    parser.add_argument("--out", type=Path, default=Path("runs/curves"))
    given = parser.parse_args()
    name, overrides = given.space, tuple(given.set)
    plan = _plan(name, overrides)
    configs = plan.sample(plan.spec.search.trials or 0)
    configs += [
        config | {"train.seed": seed}
        for config in configs[:_REPEATED_CONFIGS]
        for seed in _OTHER_SEEDS
    ]
    with ProcessPoolExecutor(given.workers) as pool:
        record = partial(_record, name, overrides, given.out)
        text = "".join(pool.map(record, range(len(configs)), configs))
    (CURVES / f"{name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Recorded {len(configs)} runs.")


if __name__ == "__main__":
    main()
