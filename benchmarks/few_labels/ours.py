"""qatune's side: `search own-data`, then `retrain`. It never sees the test file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

import qatune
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


@contextmanager
def _counting_processor_time(total: Path) -> Iterator[None]:
    """Keep adding the time of this process and all below it, Ray's too, to the file's number."""
    before, by_process = float(total.read_text()) if total.exists() else 0.0, {}
    done = threading.Event()

    def count() -> None:
        while not done.wait(1):
            for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
                with suppress(psutil.Error):
                    by_process[process] = sum(process.cpu_times()[:2])
            total.with_suffix(".new").write_text(str(before + sum(by_process.values())))
            total.with_suffix(".new").replace(total)

    counter = threading.Thread(target=count)
    counter.start()
    try:
        yield
    finally:
        done.set()
        counter.join()
