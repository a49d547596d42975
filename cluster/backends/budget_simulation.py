"""Estimating how a search will spend its budget, by running it on the simulated clock."""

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

_MAX_TRIALS = 150  # this many take a second or two to simulate
_SCORE_RANGE = 20  # in F1, from the worst simulated config to the best


class BudgetSimulation(NamedTuple):
    reached: list[int]  # how many trials reach each rung
    seconds: float


def synthetic_training(
    plan: Plan,
    trial_seconds: float,
    quality: Callable[[Trial], float],
    validation_seconds: float = 0.0,
) -> Advance:
    """A stand-in for training: equally slow trials, ranked by `quality` at every rung."""

    def advance(trial: Trial) -> tuple[float, Report]:
        rung = len(trial.evaluations)
        examples, score = plan.rungs[rung], rung + quality(trial)
        seconds = _seconds_to(plan, rung, trial_seconds, validation_seconds)
        scores = Evaluation(
            examples=examples, step=0, seconds=seconds, f1=score, em=score, loss=-score / 10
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


def simulate_budget(
    plan: Plan, slots: int, trial_seconds: float, validation_seconds: float = 0.0
) -> BudgetSimulation:
    """Simulate the search with random scores and equally slow trials.

    A large search is scaled down for the simulation, and its results are scaled up again.
    """
    search = plan.spec.search
    slots = min(slots, search.concurrency or slots)
    first_rung_seconds = _seconds_to(plan, 0, trial_seconds, validation_seconds)
    trials = min(search.trials or math.inf, plan.spec.space.size())
    scale = max(
        1.0, min(trials, slots * (search.time or math.inf) / first_rung_seconds) / _MAX_TRIALS
    )
    fewer_slots = max(1, round(slots / scale))
    # There cannot be less than one slot, so the rest of the scaling shortens the time.
    time_scale = scale * fewer_slots / slots
    smaller = {
        "sampler": "random",
        "trials": math.ceil(trials / scale) if trials < math.inf else None,
        "time": search.time and search.time / time_scale,
    }

    def quality(trial: Trial) -> float:
        return _SCORE_RANGE * random.Random(trial.number).random()

    advance = synthetic_training(plan, trial_seconds, quality, validation_seconds)
    spec = replace(plan.spec, search=search.model_copy(update=smaller))
    record = Simulated(advance, fewer_slots).search(replace(plan, spec=spec)).record
    reached = [sum(len(t.evaluations) > n for t in record.trials) for n in range(len(plan.rungs))]
    return BudgetSimulation(
        [round(count * scale) for count in reached], record.info.seconds * time_scale
    )


def describe_budget(plan: Plan, slots: int, smoke: Smoke | None) -> str:
    """A line on how the budget will be spent, for the plan that `check` prints."""
    measured = slowest(smoke.tries) if smoke and smoke.tries else None
    if plan.spec.search.time and not measured:
        return "follows from a trial's time, which `check --smoke` measures"
    reached, seconds = simulate_budget(plan, slots, *(measured or (1.0, 0.0)))
    time = f", in {show_duration(seconds)} at the slowest config's pace" if measured else ""
    if reached[0] == 1:
        return "one config is trained to the end" + time
    steps = [f"{reached[0]:,} configs are tried"]
    for count, examples in zip(reached[1:-1], plan.rungs[1:-1], strict=True):
        steps.append(f"{count:,} {'goes' if count == 1 else 'go'} on to {examples:,} examples")
    steps.append(f"{reached[-1]:,} {'is' if reached[-1] == 1 else 'are'} trained to the end")
    return f"about {', '.join(steps)}{time}"
