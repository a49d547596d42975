"""How a search will spend its budget, found by playing it on the simulated clock."""

import math
import random
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from cluster.backends.simulated import Advance, Simulated
from cluster.run.trial import Trial
from cluster.spec.plan import Plan, Smoke
from cluster.spec.settings import show_duration
from trainables.state.progress import Evaluation, Progress
from trainables.worker.jobs import Report

_MAX_TRIALS = 600  # which take a second or two to play


class BudgetSimulation(NamedTuple):
    reached: list[int]  # how many trials reach each rung
    seconds: float


def pretended(
    plan: Plan,
    trial_seconds: float,
    quality: Callable[[Trial], float],
    validation_seconds: float = 0.0,
) -> Advance:
    """Trainings that are all equally slow, and keep their order by `quality` at every rung."""

    def advance(trial: Trial) -> tuple[float, Report]:
        rung = len(trial.evaluations)
        examples, score = plan.rungs[rung], rung + quality(trial)
        seconds = _seconds_to(plan, rung, trial_seconds, validation_seconds)
        scores = Evaluation(
            examples=examples, step=0, seconds=seconds, f1=score, em=score, loss=-score
        )
        progress = Progress(
            examples=examples, seconds=seconds, evaluations=[*trial.evaluations, scores]
        )
        if examples == plan.rungs[-1]:
            progress.complete()
        return seconds - trial.seconds, Report(progress=progress)

    return advance


def _seconds_to(plan: Plan, rung: int, trial_seconds: float, validation_seconds: float) -> float:
    """A trial's time up to a rung. `trial_seconds` includes one validation at each rung."""
    training = trial_seconds - len(plan.rungs) * validation_seconds
    return training * plan.rungs[rung] / plan.rungs[-1] + (rung + 1) * validation_seconds


def slowest(tries: list[dict[str, Any]]) -> tuple[float, float]:
    """The seconds of a whole trial and of one validation, for the slowest config tried."""
    return max((each["trial_seconds"], each["validation_seconds"]) for each in tries)


def rehearse(
    plan: Plan, slots: int, trial_seconds: float, validation_seconds: float = 0.0
) -> BudgetSimulation:
    """With random scores, and every trial as slow as the others.

    A large search is played as a smaller one of the same shape, and its figures are scaled up.
    """
    search = plan.spec.search
    slots = min(slots, search.concurrency or slots)
    screening = _seconds_to(plan, 0, trial_seconds, validation_seconds)
    trials = min(search.trials or math.inf, plan.spec.space.size())
    scale = max(1.0, min(trials, slots * (search.time or math.inf) / screening) / _MAX_TRIALS)
    fewer_slots = max(1, round(slots / scale))
    # One slot is the fewest. Where that is still too many, the time is shortened instead.
    sooner = scale * fewer_slots / slots
    smaller = {
        "sampler": "random",
        "trials": math.ceil(trials / scale) if trials < math.inf else None,
        "time": search.time and search.time / sooner,
    }

    advance = pretended(
        plan, trial_seconds, lambda trial: random.Random(trial.number).random(), validation_seconds
    )
    spec = replace(plan.spec, search=search.model_copy(update=smaller))
    record = Simulated(advance, fewer_slots).search(replace(plan, spec=spec)).record
    reached = [sum(len(t.evaluations) > n for t in record.trials) for n in range(len(plan.rungs))]
    return BudgetSimulation(
        [round(count * scale) for count in reached], record.info.seconds * sooner
    )


def outlook(plan: Plan, slots: int, smoke: Smoke | None) -> str:
    """A line for the plan that `check` prints."""
    measured = slowest(smoke.tries) if smoke and smoke.tries else None
    if plan.spec.search.time and not measured:
        return "follows from a trial's time, which `check --smoke` measures"
    reached, seconds = rehearse(plan, slots, *(measured or (1.0, 0.0)))
    steps = [f"{reached[0]:,} configs are tried"]
    for count, examples in zip(reached[1:-1], plan.rungs[1:-1], strict=True):
        steps.append(f"{count:,} go on to {examples:,} examples")
    steps.append(f"{reached[-1]:,} are trained to the end")
    time = f", in {show_duration(seconds)} at the slowest config's pace" if measured else ""
    return f"about {', '.join(steps)}{time}"
