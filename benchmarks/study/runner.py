"""Run the study, or what is left of it, then print its tables and draw its curves."""

import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import qatune
from benchmarks.study.figure import draw
from benchmarks.study.jobs import PARTS, Job
from benchmarks.study.tables import tables
from benchmarks.support.squad import data_overrides, finish_search, squad_parser


def run_job(job: Job, out: Path, data: dict[str, Any]) -> None:
    folder = out / job.folder
    if not (folder / "result.json").exists():
        qatune.train(job.preset, folder, data | job.changes | {"train.seed": job.seed})
        print(f"trained {job.folder}", flush=True)
    if job.part == "recipes" and not (folder / "first_answers.json").exists():
        answers = qatune.predict(folder, data["data.test"])
        scores = qatune.evaluate(data["data.test"], answers, first_answer_only=True)
        (folder / "first_answers.json").write_text(json.dumps(asdict(scores)))


def run_search(out: Path, data: dict[str, Any]) -> None:
    finish_search(Path(__file__).with_name("rescue.yaml"), out / "search", data)


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument(
        "--only", nargs="+", choices=["search", *PARTS], help="run only these parts"
    )
    arguments = parser.parse_args()
    out, data = arguments.out, data_overrides(arguments)
    parts = arguments.only or ["search", *PARTS]
    with ProcessPoolExecutor(arguments.workers, get_context("spawn")) as pool:
        tasks = [pool.submit(run_search, out, data)] if "search" in parts else []
        jobs = [job for part in parts if part in PARTS for job in PARTS[part]()]
        for task in tasks + [pool.submit(run_job, job, out, data) for job in jobs]:
            task.result()
    print(tables(out, parts))
    if "recipes" in parts:
        draw(out, out / "curves.png")
        print(f"The curves are in {out / 'curves.png'}")
