"""Where the processor time of a small `own-data` search goes, and how much disk it leaves."""

import argparse
import tempfile
from pathlib import Path

import qatune
from benchmarks.few_labels import sets
from benchmarks.support.processes import ProcessorTime
from cluster.spec.extreme_configs import largest_footprints
from cluster.spec.plan import Plan
from qa_models.data.formats.writers import questions_file


class Stages(qatune.Observer):
    """Notes the processor time before and after the base models are scored untuned."""

    def __init__(self, clock: ProcessorTime) -> None:
        self._clock = clock

    def planned(self, plan: Plan) -> None:
        self.plan, self.before = plan, self._clock.seconds()

    def started(self, *_: object) -> None:
        self.after = self._clock.seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policyqa", type=Path, help="a file of it, from which 400 labels are taken")
    parser.add_argument("--trials", type=int, default=6)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        labels, folder = Path(scratch, "labels.jsonl"), Path(scratch, "run")
        questions = sets.split(sets.policyqa([given.policyqa]), seed=0)[0]
        labels.write_bytes(questions_file(questions, ".jsonl"))
        overrides = {"data.train": str(labels), "search.trials": given.trials}
        with ProcessorTime() as clock:
            stages = Stages(clock)
            trials = qatune.search("own-data", folder, overrides, observer=stages).trials
            total = clock.seconds()
        disk = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    training = sum(trial.cpu_seconds for trial in trials)
    # Of validation, only the wall time is stored. It is taken to get as much of a core as steps do.
    wall = sum(trial.train_seconds for trial in trials)
    validation = (sum(trial.seconds for trial in trials) - wall) * min(1, training / wall)
    parts = {"Training steps": training, "Validation at the rungs": validation}
    parts["Scoring the base models untuned, with Ray's start"] = stages.after - stages.before
    parts["All else"] = total - sum(parts.values())
    print("| What | CPU seconds | Share |\n|---|---|---|")
    for what, seconds in parts.items():
        print(f"| {what} | {seconds:.0f} | {seconds / total:.0%} |")
    model = max(each.model_bytes for each in largest_footprints(stages.plan))
    complete = sum(trial.state == "completed" for trial in trials)
    print(
        f"\n{complete} of {len(trials)} trials are complete. The run holds {disk / 2**20:,.0f} MB, "
        f"{disk / model:.2f} times its largest model."
    )


if __name__ == "__main__":
    main()
