"""A search's overhead: the time to its first step, and slot time outside training steps."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.support.squad import data_overrides, squad_parser
from cluster.run.record import RunRecord


def _wait(search: subprocess.Popen) -> None:
    if search.poll() is not None:
        raise SystemExit("The search ended without a step.")
    time.sleep(0.05)


def first_step_seconds(settings: list[str]) -> float:
    """From typing the command, with the data cached, to the first step of its first trial."""
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        line = [sys.executable, "-m", "qatune", "search", "squad-cpu", "--out", run, *settings]
        began = time.monotonic()
        # A trial first reports at a rung, so there is one after the first step.
        with subprocess.Popen(
            [*line, "--set=search.grace=32"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as search:
            while not (saved := list(run.glob("trials/*/checkpoints/*/manifest.json"))):
                _wait(search)
            seconds = time.monotonic() - began
            number = int(saved[0].parts[-4])
            while not (trial := RunRecord.open(run).trials[number]).evaluations:
                _wait(search)
            search.send_signal(signal.SIGINT)
    # The checkpoint came after that step's validation.
    return seconds - (trial.evaluations[0].seconds - trial.train_seconds / trial.step)


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("run", help="a finished search on --workers slots; it cached the data")
    given = parser.parse_args()
    record = RunRecord.open(given.run)
    slot_seconds = record.info.seconds * given.workers
    training = sum(trial.train_seconds for trial in record.trials)
    validation = sum(trial.seconds for trial in record.trials) - training
    print(
        f"Of the slots' time, {training / slot_seconds:.1%} went on training steps and "
        f"{validation / slot_seconds:.1%} on validation."
    )
    settings = [f"--set={key}={value}" for key, value in data_overrides(given).items()]
    times = [f"{first_step_seconds(settings):.1f} s" for _ in range(3)]
    print(f"Three more searches took their first step after {', '.join(times)}.")


if __name__ == "__main__":
    main()
