"""Search a pretrained encoder's blocks under two limits on latency, and time each winner again."""

import time
from pathlib import Path
from statistics import median

import torch

import qatune
from benchmarks.support.processes import alone
from benchmarks.support.squad import finish_search, squad_parser
from qa_models.data.examples.questions import Question
from trainables.training.latency import typical_question

_SPEC = {
    "model": {
        "name": "pretrained",
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "blocks": {"choice": [1, 2, 4, 6]},
        "dropout": 0,
    },
    "train": {"examples": 1800, "batch_size": 8, "lr": 3e-4, "warmup_share": 0.1, "clip": 1},
    "search": {"sampler": "grid", "scheduler": "none"},
    "retrain": {"examples": 80},  # only to get a model folder: weights do not change its latency
}


def wall_ms(folder: Path, question: Question) -> float:
    """The median of 50 answers on one core, as a user's program gets them."""
    torch.set_num_threads(1)
    model, seconds = qatune.load_model(folder), []
    for _ in range(50):
        began = time.perf_counter()
        model.answer(question.question, question.context)
        seconds.append(time.perf_counter() - began)
    return 1000 * median(seconds)


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--limits", type=float, nargs="+", default=[45, 90], help="in ms")
    parser.add_argument("--out", type=Path, default=Path("runs/limits"))
    arguments = parser.parse_args()
    spec = _SPEC | {"data": {"train": arguments.train, "validation_limit": 200}}
    question = typical_question(qatune.check(spec).data)
    for limit in arguments.limits:
        out = arguments.out / f"{limit:g}"
        winner = finish_search(spec, out, {"search.limits.latency_ms": limit}).winner
        if not (out / "best").exists():
            qatune.retrain(out, baseline=False)
        tried = sorted(trial.config["model.blocks"] for trial in qatune.load_run(out).trials)
        print(
            f"Within {limit:g} ms, blocks {tried} were tried, and {winner.config['model.blocks']} "
            f"won with {winner.evaluations[-1].f1:.1f} F1 and {winner.latency_ms:.1f} ms. Timed "
            f"again, it takes {alone(wall_ms, out / 'best', question):.1f} ms."
        )


if __name__ == "__main__":
    main()
