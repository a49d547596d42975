"""How long the report of a simulated run of 2,000 trials takes, against just listing its trials."""

import tempfile
import time
from pathlib import Path

from tests.cluster.simulation import Simulation
from tests.commands import qatune

TRIALS = 2000


def main() -> None:
    model = {"name": "qanet", "heads": {"choice": [1, 2, 4]}, "blocks": {"int": [1, 4]}}
    train = {"warmup": {"choice": ["linear", "exponential"]}, "warmup_share": {"log": [0.01, 0.5]}}
    simulation = Simulation({"trials": TRIALS, "sampler": "random"}, model=model, train=train)
    simulation.run(workers=16)
    with tempfile.TemporaryDirectory() as scratch:
        run, seconds = simulation.save(Path(scratch)), []
        for line in (["table", run, "--format", "json"], ["report", run]):
            began = time.perf_counter()
            qatune(*line)
            seconds.append(time.perf_counter() - began)
        size = (run / "report.html").stat().st_size / 2**20
    print(
        f"The report of {TRIALS:,} trials takes {seconds[1]:.1f} s and {size:.1f} MB, "
        f"{seconds[1] / seconds[0]:.1f} times as long as their table."
    )


if __name__ == "__main__":
    main()
