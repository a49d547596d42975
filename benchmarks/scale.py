"""How busy the driver keeps 16 slots on 4 nodes, and what each trial costs the driver."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.support.stand_in import SPEC, STEPS, stand_in
from cluster.backends.ray_cluster import ray_backend
from cluster.run.trial import Trial
from cluster.search.observer import Observer
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from tests.support.ray_cluster import ray_cluster
from trainables.storage import open_folder

NODES, SLOTS = 4, 16
_SPAN = 100  # trials over which the driver's costs are taken


class Meter(Observer):
    """The driver's processor seconds, memory and reports so far, as each new trial starts."""

    def __init__(self) -> None:
        self.at: dict[int, tuple[float, int, int]] = {}
        self.steps: list[float] = []  # when each ended
        self.first_step: dict[int, float] = {}
        self.last_start = 0.0

    def progressed(self, trial: Trial) -> None:
        self.steps.append(time.monotonic())
        self.first_step.setdefault(trial.number, self.steps[-1])

    def changed(self, trial: Trial) -> None:
        if trial.number not in self.at:
            memory = psutil.Process().memory_info().rss
            self.at[trial.number] = time.process_time(), memory, len(self.steps)
            self.last_start = time.monotonic()


def search(address: str, out: Path, trials: int, step_seconds: float) -> Meter:
    backend, meter = ray_backend(address, trainable=stand_in(step_seconds)), Meter()
    searches.start(load_spec(SPEC, {"search.trials": trials}), open_folder(out), backend, meter)
    return meter


def busy_share(address: str, out: Path) -> None:
    """Print the slots' utilisation, from when all have taken a step until the last trial starts."""
    meter = search(address, out, 450, 1)
    began, ended = max(meter.first_step[number] for number in range(SLOTS)), meter.last_start
    busy = sum(max(0, min(end, ended) - max(end - 1, began)) for end in meter.steps)
    print(
        f"{SLOTS} slots were {busy / SLOTS / (ended - began):.1%} busy over {ended - began:.0f} s."
    )


def driver_costs(address: str, out: Path, trials: int) -> None:
    meter = search(address, out, trials, 0.01)
    for count in (200, trials):
        start, end = meter.at[count - 1 - _SPAN], meter.at[count - 1]
        seconds, reports = (end[0] - start[0]) / _SPAN, (end[2] - start[2]) / _SPAN
        growth = (end[1] - meter.at[SLOTS][1]) / (count - SLOTS)
        print(
            f"At {count:,} trials the driver spends {1000 * seconds:.0f} ms a trial, which makes "
            f"{reports:.1f} reports of {STEPS} at most. It holds {end[1] / 2**20:.0f} MB, "
            f"{growth / 2**10:.0f} KB more for each trial. It is the limit at {1 / seconds:.0f} "
            f"trials a second, or {60 / seconds:.0f} slots if a trial takes a minute."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["busy", "driver"])
    parser.add_argument("--trials", type=int, default=2000, help="for the driver's costs")
    arguments = parser.parse_args()
    with ray_cluster() as cluster, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(cluster.variables)
        for _ in range(NODES):
            cluster.add_node(cpus=SLOTS // NODES)
        if arguments.part == "busy":
            busy_share(cluster.address, Path(scratch))
        else:
            driver_costs(cluster.address, Path(scratch), arguments.trials)


if __name__ == "__main__":
    main()
