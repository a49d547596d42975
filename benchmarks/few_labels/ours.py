"""qatune's side: `search own-data`, then `retrain`. It never sees the test file."""

from pathlib import Path
from typing import Any

import qatune
from benchmarks.support.processes import ProcessorTime
from benchmarks.support.squad import finish_search


def tune(labels: Path, test: Path, run: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """The test `answers` by id, the processor time before them, and what was chosen."""
    clock = run.with_name("qatune-seconds.txt")
    with _counting_processor_time(clock):
        found = finish_search("own-data", run, overrides | {"data.train": str(labels)})
        result = qatune.retrain(run)
    return {
        "answers": qatune.predict(result.folder, test),
        "seconds": float(clock.read_text()),
        "encoder": found.winner.config["model.encoder"],
        "sentences": result.sentences(),
    }


def _counting_processor_time(total: Path) -> ProcessorTime:
    """It keeps adding to the file's number, so that an interrupted run's time counts too."""
    before = float(total.read_text()) if total.exists() else 0.0

    def save(seconds: float) -> None:
        total.with_suffix(".new").write_text(str(before + seconds))
        total.with_suffix(".new").replace(total)

    return ProcessorTime(save)
