"""Kill a real search at random moments, resume it each time, and check what it ends as."""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

import qatune
from tests.commands import command, spec_file, tiny, wait_for
from tests.consistency import assert_complete, assert_nothing_lost, survivors
from trainables.config import TrialConfig
from trainables.training import Training

SPEC = tiny(train={"steps": 90, "lr": {"log": [1e-3, 1e-1]}}, search={"trials": 1000})
_START_UP_KILLS = 0.2  # the share that falls before trials are going
_SPREAD_SECONDS = 2.0


def progress(run: Path) -> int:
    return sum(t.step for t in qatune.load_run(run).trials) if (run / "run.json").exists() else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, start_up = random.Random(arguments.seed), 10.0
    with tempfile.TemporaryDirectory() as scratch:
        run, spec, snapshots = Path(scratch, "run"), spec_file(Path(scratch), SPEC), []
        for number in range(arguments.kills):
            before, began = progress(run), time.monotonic()
            line = command("search", spec, "--out", run, "--resume")
            driver = subprocess.Popen(line, stderr=subprocess.DEVNULL)
            if rng.random() < _START_UP_KILLS:
                time.sleep(rng.uniform(0, start_up))
            else:
                wait_for(lambda before=before: progress(run) > before)
                start_up = time.monotonic() - began
                time.sleep(rng.uniform(0, _SPREAD_SECONDS))
            family = psutil.Process(driver.pid).children(recursive=True)
            driver.kill()
            assert driver.wait() == -9, "it had ended by itself"
            left = survivors(family, 20)
            assert not left, [process.name() for process in left]
            snapshots += [qatune.load_run(run)] if (run / "run.json").exists() else []
            print(f"kill {number + 1}: {progress(run)} steps so far", flush=True)

        count = len(snapshots[-1].trials) + 2
        final = qatune.resume(run, trials=count)
        assert_complete(final, count)
        for snapshot in snapshots:
            assert_nothing_lost(snapshot, qatune.load_run(run))
        cut = {t.number for each in snapshots for t in each.trials if t.state == "interrupted"}
        data = qatune.check(spec).data
        for trial in (trial for trial in final.trials if trial.number in cut):
            again = Training(TrialConfig.from_flat(trial.config), data, final.record.info.rungs)
            for scores in trial.evaluations:
                again.advance()
                assert again.progress.evaluations[-1].scores() == scores.scores()
    print(
        f"After {arguments.kills} kills the search is complete, with {count} trials. Nothing was "
        f"lost, no process stayed, and the {len(cut)} trials that were cut score exactly as they "
        "do when trained in one go."
    )


if __name__ == "__main__":
    main()
