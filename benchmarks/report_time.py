"""How long the report of a simulated run of 2,000 trials takes, against just listing its trials."""

import os
import tempfile
from pathlib import Path

from tests.support.commands import qatune
from tests.support.simulation import Simulation

TRIALS = 2000


def processor_seconds() -> float:
    """Of the commands that have ended. Unlike the clock's, it hardly depends on other work."""
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    model = {"name": "qanet", "heads": {"choice": [1, 2, 4]}, "blocks": {"int": [1, 4]}}
    train = {"warmup": {"choice": ["linear", "exponential"]}, "warmup_share": {"log": [0.01, 0.5]}}
    simulation = Simulation({"trials": TRIALS, "sampler": "random"}, model=model, train=train)
    simulation.run(workers=16)
    with tempfile.TemporaryDirectory() as scratch:
        run, seconds = simulation.save(Path(scratch)), []
        for line in (["table", run, "--format", "json"], ["report", run]):
            began = processor_seconds()
            qatune(*line)
            seconds.append(processor_seconds() - began)
        size = (run / "report.html").stat().st_size / 2**20
    print(
        f"The report of {TRIALS:,} trials takes {seconds[1]:.1f} processor seconds and "
        f"{size:.1f} MB, {seconds[1] / seconds[0]:.1f} times as long as their table."
    )


if __name__ == "__main__":
    main()
