"""Record the full learning curves of a space in benchmarks/curves/. It resumes if interrupted."""

import gzip
import json
from pathlib import Path
from typing import Any

from benchmarks.support.squad import data_overrides, finish_search, squad_parser

CURVES = Path(__file__).parent / "curves"


def read_curves(name: str) -> list[dict[str, Any]]:
    """For each run: its `config`, `state`, `cpu_seconds`, `evaluations` and `history`."""
    with gzip.open(CURVES / f"{name}.jsonl.gz", "rt") as lines:
        return [json.loads(line) for line in lines]


def rounded(point: dict[str, Any]) -> dict[str, Any]:
    return {k: float(f"{v:.5g}") if isinstance(v, float) else v for k, v in point.items()}


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("space", choices=[path.stem for path in CURVES.glob("*.yaml")])
    parser.add_argument("--out", type=Path, default=Path("runs/curves"))
    arguments = parser.parse_args()
    overrides = data_overrides(arguments) | {"search.concurrency": arguments.workers}
    name = arguments.space
    run = finish_search(CURVES / f"{name}.yaml", arguments.out / name, overrides)
    rows = [
        trial.model_dump(include={"number", "config", "state", "cpu_seconds", "train_seconds"})
        | {"evaluations": [rounded(scores.model_dump()) for scores in trial.evaluations]}
        | {"history": [rounded(point.model_dump()) for point in run.history(trial)]}
        for trial in run.record.trials
    ]
    text = "".join(json.dumps(row) + "\n" for row in rows)
    (CURVES / f"{name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Recorded {len(rows)} runs.")


if __name__ == "__main__":
    main()
