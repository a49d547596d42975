"""Which way of scoring an early rung best predicts a trial's final F1, on real trainings.

Random configs of `squad-cpu`, shortened and with the decay searched too, are trained to the end.
At each early rung they are scored as they are, on averaged weights, and after a short cool-down.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import qatune
from benchmarks.support.squad import data_overrides, squad_parser
from qa_models.inference.answers import answer_all, summarise
from qa_models.reader import Reader
from trainables.optim.schedules import Schedule
from trainables.state.config import TrialConfig
from trainables.system.process import training_process
from trainables.training.trainer import Trainer

_CHANGES = {
    "data.test": None,
    "data.validation_limit": 600,
    "train.examples": 10_800,
    "train.batch_size": 16,
    "train.decay": {"choice": ["constant", "linear", "cosine"]},
    "train.weight_average": 0.999,
    "train.stop_on_collapse": False,
}
_COOLING_SHARE = 0.2  # of the steps so far
_WAYS = ("as it is", "averaged", "cooled down")
_RESAMPLES = 2000


class Cooling(Schedule):
    """A cool-down: the learning rate falls linearly from its value at `start` to 0."""

    def __init__(self, schedule: Schedule, start: int, steps: int) -> None:
        self.__dict__.update(schedule.__dict__)
        self._rate, self._end, self._steps = schedule.rate(start), start + steps, steps

    def rate(self, step: int) -> float:
        return self._rate * (self._end - step + 1) / (self._steps + 1)


class Probed(Trainer):
    """A trainer that scores each rung in all three ways, without affecting the training."""

    def scores(self, reader: Reader) -> dict[str, float]:
        questions = self.data.validation_questions
        answers = answer_all(reader, self.config.model, self.data.validation, questions)
        return summarise(questions, answers)

    def cooled(self) -> dict[str, float]:
        saved, schedule, step = self.snapshot(), self.schedule, self.progress.step
        steps = round(_COOLING_SHARE * step)
        self.schedule = Cooling(schedule, step, steps)
        self.reader.train()
        for number in range(step + 1, step + steps + 1):
            self.learn(number)
        found = self.scores(self.reader)
        self.schedule = schedule
        self.restore(*saved)
        return found

    def probe(self) -> list[dict[str, dict[str, float]]]:
        rungs = []
        while self.progress.state == "running":
            self.advance()
            if self.progress.broken:
                return []
            with training_process(self.threads, self.device):
                found = {"as it is": self.scores(self.reader)}
                found["averaged"] = self.progress.evaluations[-1].scores()
                if self.progress.state == "running":
                    found["cooled down"] = self.cooled()
            rungs.append(found)
        return rungs


def table(runs: list[dict[str, Any]]) -> str:
    final = np.array([run["rungs"][-1]["as it is"]["f1"] for run in runs])
    warmups = [run["config"]["train.warmup_share"] for run in runs]
    resamples = np.random.default_rng(0).integers(len(runs), size=(_RESAMPLES, len(runs)))

    def correlation(scores: np.ndarray, rows: Any = slice(None)) -> float:
        return spearmanr(scores[rows], final[rows]).statistic

    lines = [
        f"{len(runs)} configs. Warm-up and final F1 correlate "
        f"{spearmanr(warmups, final).statistic:.2f}.\n",
        "| Rung | Scored | By | With final F1 | Gain over loss as it is | With the warm-up |",
        "|---" * 6 + "|",
    ]
    for rung in range(len(runs[0]["rungs"]) - 1):
        usual = np.array([-run["rungs"][rung]["as it is"]["loss"] for run in runs])
        for metric, sign in (("loss", -1), ("f1", 1)):
            for way in _WAYS:
                scores = np.array([sign * run["rungs"][rung][way][metric] for run in runs])
                gains = [correlation(scores, rows) - correlation(usual, rows) for rows in resamples]
                low, high = np.quantile(gains, [0.025, 0.975])
                lines.append(
                    f"| {rung + 1} | {way} | {metric} | {correlation(scores):.2f} | "
                    f"{correlation(scores) - correlation(usual):+.2f} ({low:+.2f} to {high:+.2f}) "
                    f"| {spearmanr(warmups, scores).statistic:.2f} |"
                )
    return "\n".join(lines)


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--configs", type=int, default=40)
    parser.add_argument("--out", type=Path, default=Path("runs/fair-rungs"), help="resumes there")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    plan, runs = qatune.check("squad-cpu", data_overrides(given) | _CHANGES), []
    for number, config in enumerate(plan.sample(given.configs)):
        path = given.out / f"{number}.json"
        if not path.exists():
            rungs = Probed(TrialConfig.from_flat(config), plan.data, plan.rungs).probe()
            path.write_text(json.dumps({"config": config, "rungs": rungs}))
        runs.append(json.loads(path.read_text()))
    print(table([run for run in runs if run["rungs"]]))


if __name__ == "__main__":
    main()
