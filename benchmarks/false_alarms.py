"""Replay the health check over recorded runs that were left to finish, and count its mistakes."""

from statistics import median
from typing import Any

from benchmarks.record_curves import read_curves
from trainables.state.progress import Point
from trainables.training.health import diagnose

# A run has learned if its last tenth of training is this far below the chance loss.
LEARNED = 0.05


def first_alarm(config: dict[str, Any], history: list[dict[str, Any]]) -> int | None:
    """The step at which the check would have ended the run."""
    points = [Point(**point) for point in history]
    warmup = config.get("train.warmup_steps")
    if warmup is None:
        warmup = round(config.get("train.warmup_share", 0) * config["train.steps"])
    for count, point in enumerate(points, 1):
        if diagnose(points[:count], warmup, config["train.batch_size"]):
            return point.step
    return None


def final_gain(history: list[dict[str, Any]]) -> float:
    end = history[-max(1, len(history) // 10) :]
    return 1 - sum(point["loss"] for point in end) / sum(point["chance"] for point in end)


def replay(runs: list[dict[str, Any]]) -> dict[str, Any]:
    finished = [run for run in runs if run["state"] == "completed"]
    learned = [run for run in finished if final_gain(run["history"]) >= LEARNED]
    at_chance = [run for run in finished if final_gain(run["history"]) < 0.01]
    alarms = {run["number"]: first_alarm(run["config"], run["history"]) for run in finished}
    caught = [
        step / run["config"]["train.steps"] for run in at_chance if (step := alarms[run["number"]])
    ]
    flagged = [run["evaluations"][-1]["f1"] for run in finished if alarms[run["number"]]]
    return {
        "runs": len(runs),
        "learned": len(learned),
        "false alarms": sum(alarms[run["number"]] is not None for run in learned),
        "ended within 1% of chance": len(at_chance),
        "caught": len(caught),
        "median share of the run when caught": round(median(caught), 2) if caught else None,
        "best final F1 of a flagged run": max(flagged, default=None),
    }


def main() -> None:
    runs = read_curves("attention")
    # The check's thresholds were chosen on the first half only.
    for label, part in (("all", runs), ("second half", runs[len(runs) // 2 :])):
        print(f"{label}:", ", ".join(f"{k} {v}" for k, v in replay(part).items()))


if __name__ == "__main__":
    main()
