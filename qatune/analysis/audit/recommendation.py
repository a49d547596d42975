"""The one thing to do next. `benchmarks.calibration` measures how often each kind pays."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from cluster.run.objective import f1_difference_error
from cluster.run.time_budget import TimeBudget
from cluster.run.trial import Trial
from cluster.search.scaling import MAX_EPOCHS_FINE_TUNED, MAX_EPOCHS_FROM_SCRATCH
from qatune.analysis.audit.advice import predicted_improvement
from qatune.analysis.audit.next_spec import widened_ranges
from qatune.analysis.audit.scoreboard import is_comparable
from qatune.analysis.stats.evidence import Evidence
from trainables.state.progress import Evaluation

FACTOR = 3  # by which a longer training, or a larger data set, is larger
_MAX_FEW_LABELS = 3000
_MIN_TRIALS_TO_JUDGE = 20  # whether more search would help
_CEILING_F1 = 95.0  # above it, there is too little left to gain
_LENGTH_KEYS = {f"{a}.{b}" for a in ("train", "retrain") for b in ("steps", "epochs", "examples")}

Kind = Literal["resume", "retrain", "longer training", "more labels", "nothing"]


@dataclass(frozen=True)
class Recommendation:
    kind: Kind
    reason: str
    command: str = ""


@dataclass(frozen=True)
class Training:
    """What the advice on length and labels goes by."""

    curve: Sequence[Evaluation]  # of one config, by length
    examples: int
    labels: int
    epochs: float
    is_fine_tuning: bool
    validation_questions: int
    longer_has_lost: bool = False

    @property
    def should_be_longer(self) -> bool:
        """Whether F1 and the loss still improved, and more epochs are unlikely to overfit.

        With a single score, it goes by whether some labels have not been seen at all.
        """
        limit = MAX_EPOCHS_FINE_TUNED if self.is_fine_tuning else MAX_EPOCHS_FROM_SCRATCH
        *earlier, last = self.curve
        if self.longer_has_lost or FACTOR * self.epochs > limit or last.f1 >= _CEILING_F1:
            return False
        if not earlier:
            return self.epochs < 1
        rises = last.f1 - earlier[-1].f1 > 2 * f1_difference_error(self.validation_questions)
        return rises and last.loss < earlier[-1].loss

    @property
    def needs_labels(self) -> bool:
        has_room = self.curve[-1].f1 < _CEILING_F1
        return self.labels <= _MAX_FEW_LABELS and self.epochs >= 1 and has_room


@dataclass(frozen=True)
class Situation:
    evidence: Evidence
    run: str
    result: dict[str, Any] | None  # of the retraining
    budget: TimeBudget | None
    retrainings: Sequence[Trial] = ()

    def command(self, name: str, *options: str) -> str:
        return shlex.join(["qatune", name, self.run, *options])

    def retrain(self, *options: str) -> str:
        """The command, with what the last retraining was given, but for its length."""
        changed = {each.partition("=")[0] for each in options} | _LENGTH_KEYS
        flags, winner = list(self.result["flags"]) if self.result else [], self.evidence.trials[0]
        if self.result and self.result["trial"] != winner.number:
            flags.append(f"--trial={self.result['trial']}")
        kept = (f for f in flags if f.removeprefix("--set=").partition("=")[0] not in changed)
        return self.command("retrain", *dict.fromkeys(kept), *options)


def recommend(situation: Situation) -> Recommendation:
    """It never advises more search, which pays too seldom: see docs/calibration.md."""
    evidence, budget, result = situation.evidence, situation.budget, situation.result
    is_fitting = budget and budget.command == "fit" and not budget.is_done
    if is_fitting or not (evidence.info.finished or result):
        reason = "The run has not ended. Unless it is still going, continue it."
        return Recommendation("resume", reason, situation.command("resume"))
    if not (training := _training(situation)):
        reason = "No trial was trained to the end. See why, and change the spec."
        return Recommendation("nothing", reason, situation.command("table", "--view", "failures"))
    if advice := _longer(situation, training):
        return advice
    is_judged = is_searched_out(evidence)
    if not result:
        doubt = "More search would not help. " if is_judged else ""
        reason = f"{doubt}Train the winner into a model."
        return Recommendation("retrain", reason, situation.command("retrain"))
    if training.needs_labels:
        reason = (
            f"Label more questions: it has learned from all {training.labels:,}. "
            f"With about {FACTOR * training.labels:,} in one file:"
        )
        changes = "--set", "data.train=FILE", "--set", f"train.epochs={training.epochs:.2g}"
        return Recommendation("more labels", reason, situation.retrain(*changes))
    if is_judged:
        return Recommendation("nothing", "Nothing: more search would not help.")
    return Recommendation("nothing", "Nothing that is likely to pay.")


def is_searched_out(evidence: Evidence) -> bool:
    """Whether enough trials point neither past a range's end nor to a better config."""
    if not evidence.info.finished or len(evidence.scored_at(0)) < _MIN_TRIALS_TO_JUDGE:
        return False
    untried = predicted_improvement(evidence)
    return not (widened_ranges(evidence) or (untried and untried.clear))


def _longer(situation: Situation, training: Training) -> Recommendation | None:
    budget, result = situation.budget, situation.result
    has_own_length = any((situation.evidence.info.spec.get("retrain") or {}).values())
    if not training.should_be_longer or (has_own_length and not result):
        return None
    reason = f"Train for longer: it has seen only {training.epochs:.0%} of its labels."
    if len(training.curve) > 1:
        before, last = training.curve[-2:]
        reason = (
            f"Train for longer: F1 still rose by {last.f1 - before.f1:.1f} from "
            f"{before.examples:,} examples to {last.examples:,}."
        )
    options = "--set", f"train.examples={FACTOR * training.examples}"
    if result and budget and budget.search and FACTOR * training.epochs <= budget.search.max_epochs:
        options = "--time", f"{round(FACTOR * budget.seconds / 60) or 1}m"
    return Recommendation("longer training", reason, situation.retrain(*options))


def _training(situation: Situation) -> Training | None:
    """The retrained model's training if there is one, and otherwise the winner's."""
    evidence, result = situation.evidence, situation.result
    complete = (t for t in evidence.trials if t.state == "completed")
    trials = (t for t in evidence.trials if t.number == result["trial"]) if result else complete
    if not (trial := next(trials, None)):
        return None
    data, curve, examples = evidence.info.data, list(trial.evaluations), trial.examples
    labels, has_lost = data["train_questions"], False
    if result:
        examples, last = result["examples"], Evaluation.model_validate(result["evaluations"][-1])
        labels = result["train_questions"] or result["refit_questions"] or labels
        curve += [
            each.evaluations[-1]
            for each in situation.retrainings
            if each.state == "completed"
            and all(each.config.get(key) == trial.config.get(key) for key in evidence.settings)
        ]
        curve = sorted(curve, key=lambda e: e.examples) if is_comparable(evidence, result) else []
        has_lost = result["best_f1"] is not None or any(e.examples > 1.5 * examples for e in curve)
        curve = [each for each in curve if each.examples < last.examples] + [last]
    epochs = examples / labels / trial.config.get("train.windows_per_question", 1)
    is_fine_tuning = bool(trial.config.get("model.encoder") or trial.config.get("train.init_from"))
    questions = data["validation_questions"]
    return Training(curve, examples, labels, epochs, is_fine_tuning, questions, has_lost)
