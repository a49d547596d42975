"""Plan a final training for the time that is left: its trial, length, settings and cores."""

import math

from cluster.backends.in_process import InProcess
from cluster.backends.ray_cluster import ray_backend
from cluster.run.record import RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.run.time_budget import FinalTraining, TimeBudget
from cluster.run.trial import Trial
from cluster.search import scaling
from cluster.spec.plan import make_plan
from cluster.spec.settings import show_duration
from cluster.workflows.retraining.averaging import MAX_AVERAGED
from cluster.workflows.retraining.candidates import Candidate
from cluster.workflows.retraining.closing import Closing
from cluster.workflows.retraining.cores import with_all_cores
from cluster.workflows.retraining.refit import held_out_share_matters, label_count
from cluster.workflows.sizing import START_SECONDS
from qa_models.errors import InputError
from trainables.state.config import TrialConfig

_MARGIN = 1.15  # on an estimate of time
_MIN_LONGER = 1.2  # a trial is not trained again for less than this multiple of its length
_MAX_SPEED_UP = 8  # over the expected pace, as on more GPUs or on unmeasured cores
_MAX_WARMUP_SHARE = 0.1
# From scratch, the best rate falls slowly with the length, and many epochs need dropout.
_RATE_EXPONENT, _DROPOUT, _EPOCHS_FOR_DROPOUT = -0.1, 0.1, 5


def best_for_time(run: RunRecord, budget: TimeBudget) -> Trial:
    """The complete trial that should score best in the time left. A quick one gets further.

    So a larger model is taken only if the time pays for it.
    """
    winner, info = run.winner(), run.info
    if winner is None:
        raise InputError(f"{run.folder}: has no fully trained trial yet. Run `qatune resume`.")
    if info.favours_reference or info.spec["search"]["metric"] != "f1":
        return winner
    spec, power = stored_spec(run), scaling.exponent(winner)
    epoch = info.data["train_questions"] * spec.length().windows_per_question
    longest, seconds = scaling.max_epochs(spec, budget) * epoch, budget.left
    trainings = spec.search.seeds * (spec.data.folds or 1)

    def final_f1(trial: Trial) -> float:
        examples = min(longest, seconds * scaling.pace(trial, trainings))
        examples = max(examples, trial.evaluations[-1].examples)  # which it has had already
        f1, _ = info.predictions.get(trial.number, (trial.evaluations[-1].f1, 0))
        return scaling.f1_at(examples, trial, f1, power)

    return max((t for t in info.ranked(run.trials) if t.state == "completed"), key=final_f1)


def plan_final_training(
    run: RunRecord, chosen: Candidate, budget: TimeBudget, address: str | None, may_refit: bool
) -> FinalTraining:
    """Decide how the `chosen` trial is trained, and add a sentence on that to the budget."""
    trial = next(each for each in run.trials if each.number == chosen.trial)
    if trial.state != "completed":
        raise InputError(f"--trial {trial.number}: with --time, it must be a complete trial.")
    searched, config = stored_spec(run), chosen.spec.single()
    trainings = searched.search.seeds * (searched.data.folds or 1)
    with ray_backend(address) if address else InProcess() as backend:
        backend.inspect(chosen.spec, run.folder)
        plan = make_plan(chosen.spec)
        backend.admit(plan, None)
        backend.trial_resources.count_memory(plan)
        slots = backend.slots if address else max(1, backend.trial_resources.local_slots())
        slots = min(slots, searched.search.concurrency or slots)
        closing = Closing(plan, trial, trainings, budget, is_remote=bool(address))
        pace, length = scaling.pace(trial, trainings), trial.evaluations[-1].examples
        epochs = scaling.max_epochs(searched, budget) * config.train.windows_per_question
        longest = round(epochs * len(plan.data.train))
        final = FinalTraining(trial=trial.number, closing_seconds=closing.seconds())

        def seconds() -> float:
            return budget.left - final.closing_seconds - START_SECONDS

        refits = may_refit and held_out_share_matters(plan)
        refit_seconds = length * label_count(plan) / len(plan.data.train) / pace
        if longest < _MIN_LONGER * length:  # the trials have the full length already
            rounds = (
                math.floor(seconds() / refit_seconds / _MARGIN + 0.2) if refits else MAX_AVERAGED
            )
            final.max_averaged = min(max(1, rounds * slots), MAX_AVERAGED)
            if not refits or (rounds and config.start):
                budget.decisions.append(_as_searched(trial, "more epochs are not expected to help"))
                return final
        final, pace = with_all_cores(final, plan, backend, config, pace, seconds(), longest)
        final.closing_seconds = closing.seconds_on_cores_of(final, backend)
    expected = pace * seconds()
    if min(expected, longest) < _MIN_LONGER * length:
        is_short = expected < longest
        why = "the time allows no more" if is_short else "more epochs are not expected to help"
        budget.decisions.append(_as_searched(trial, why))
        return final.model_copy(update={"batch_size": None})
    # A new length is validated, unless the labels that this holds out are worth more.
    has_time_for_both = expected > _MARGIN * epochs * (len(plan.data.train) + label_count(plan))
    is_safe = run.info.favours_reference or bool(searched.data.folds) or not has_time_for_both
    final.validates = not (refits and expected >= label_count(plan) and is_safe)
    questions = len(plan.data.train) if final.validates else label_count(plan)
    examples = round(min(expected, epochs * questions))
    ends_early = expected > epochs * questions
    budget.decisions.append(_sentence(final, examples, questions, ends_early, seconds()))
    # It may turn out to be quicker than was expected, so its deadline decides.
    final.examples = round(min(_MAX_SPEED_UP * expected, epochs * questions))
    size = final.batch_size or config.train.batch_size
    carried = _carried(config, length, examples, questions, size)
    if trial.recipe:  # whose rate was not fitted to short trials
        carried.pop("lr", None)
    return final.model_copy(update=carried)


def _carried(
    config: TrialConfig, length: int, examples: int, questions: int, batch_size: int
) -> dict[str, float]:
    """A trial's settings, carried from its `length` to that of `examples`."""
    train, changes = config.train, dict[str, float]()
    steps = math.ceil(examples / batch_size)
    if train.warmup != "none":  # in steps, so that it stays put when the deadline moves the end
        before = train.warmup_length(train.steps_for(length))
        share = before / train.steps_for(length)
        if train.warmup_steps is not None:  # it may have been meant for a longer trial than this
            is_scale = train.decay in ("noam", "inverse_sqrt")  # it sets every later rate too
            share = 0 if is_scale else min(share, _MAX_WARMUP_SHARE)
        changes["warmup_steps"] = max(before, round(share * steps))
    if not config.start and train.optimizer != "adadelta":
        changes["lr"] = float(
            f"{train.lr * (steps / train.steps_for(length)) ** _RATE_EXPONENT:.3g}"
        )
    dropout = getattr(config.model, "dropout", None)
    if length < _EPOCHS_FOR_DROPOUT * questions <= examples and dropout == 0:
        changes["dropout"] = _DROPOUT
    return changes


def _as_searched(trial: Trial, why: str) -> str:
    return f"Trial {trial.number} keeps its length, since {why}."


def _sentence(
    final: FinalTraining, examples: int, questions: int, ends_early: bool, seconds: float
) -> str:
    cores = f" on {final.cpus:g} cores" if final.cpus else ""
    cores += f" in {final.processes} processes" if (final.processes or 1) > 1 else ""
    cores += f" with batches of {final.batch_size}" if final.batch_size else ""
    length = f"{examples:,} examples ({examples / questions:.1f} epochs)"
    if ends_early:
        return f"Trial {final.trial} trains{cores} for {length}, as more is not expected to help."
    left = show_duration(seconds)
    return f"Trial {final.trial} trains{cores} for the {left} left: about {length}."
