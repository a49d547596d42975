"""Size a search's trials, rungs and time to the budget of a `fit`, by measuring the pace."""

import math
from dataclasses import replace

from cluster.backends.backend import Backend
from cluster.backends.smoke import profile_largest
from cluster.run.time_budget import SearchSize, TimeBudget
from cluster.search.scaling import max_epochs
from cluster.spec.extreme_configs import full_depth
from cluster.spec.plan import Plan, plan_rungs
from cluster.spec.settings import show_duration
from cluster.spec.spec import Spec, load_spec
from qa_models.errors import InputError
from search_spaces.errors import SpecError
from trainables.state.config import LENGTHS

# These three are shares of the time that is left.
_TRIAL_SHARE, _MIN_SEARCH_SHARE, _MAX_SEARCH_SHARE = 1 / 12, 1 / 6, 1 / 2
START_SECONDS = 10  # about what it takes until a new worker's first step
_MIN_STEPS = 30  # of a training that can be called one
_REFIT_FACTOR = 1.5  # its time over a trial's: it has more labels, and is then saved
_MIN_TRAINING_PER_VALIDATION = 2  # in seconds, before the first rung
# From this many examples, truncating and freezing an encoder no longer pays: see docs/fit.md.
_EXAMPLES_FOR_FULL_DEPTH = 5000


def max_examples(plan: Plan, budget: TimeBudget) -> int:
    """The length of the longest training that is thought to help."""
    epoch = len(plan.data.train) * plan.spec.length().windows_per_question
    return round(max_epochs(plan.spec, budget) * epoch)


def measure_search(plan: Plan, backend: Backend, budget: TimeBudget) -> SearchSize:
    """Raises `InputError` if the budget is too short for any model."""
    tries = profile_largest(plan, backend)
    pace = min(each["examples_per_second"] for each in tries)
    validating = max(each["validation_seconds"] for each in tries)  # for all of a trial's trainings
    shortest = _MIN_STEPS * max(each["config"]["train.batch_size"] for each in tries)
    shortest = min(shortest, max_examples(plan, budget))
    return size_search(plan, budget, backend.slots, pace, validating, shortest)


def size_search(
    plan: Plan, budget: TimeBudget, slots: int, pace: float, validating: float, shortest: int
) -> SearchSize:
    """`pace` is one training's examples a second, and `validating` a rung's seconds."""
    trainings, longest = plan.trainings_per_trial, max_examples(plan, budget)
    per_question = validating / plan.spec.search.seeds / plan.data.summary["validation_questions"]
    scoring = validating / trainings + per_question * plan.test_questions
    rounds = math.ceil(len(plan.spec.starts()) / slots)  # of scoring the base models untuned
    untuned = rounds * (validating + per_question * len(plan.data.train_sample()) + START_SECONDS)
    left = budget.left - 2 * START_SECONDS - untuned - scoring
    full = longest / pace
    if plan.spec.starts() and (trainings + _REFIT_FACTOR) * full <= left:
        examples, seconds = longest, left - _REFIT_FACTOR * full
    else:
        examples = round(min(max(_TRIAL_SHARE * left * pace / trainings, shortest), longest))
        seconds = _MAX_SEARCH_SHARE * left
        if plan.spec.starts() and full < left:  # trials must not cost the refit its full length
            seconds = min(seconds, max(left - _REFIT_FACTOR * full, _MIN_SEARCH_SHARE * left))
    is_as_written = examples == plan.rungs[-1] or not _can_have(plan.spec, examples)
    examples = plan.rungs[-1] if is_as_written else examples
    if (lacking := (trainings * examples + shortest) / pace + validating - left) > 0:
        least = show_duration(1.1 * (budget.seconds + lacking) + 1)
        what = "a trial of the spec's length" if examples > shortest else "any model of this spec"
        raise InputError(
            f"--time {show_duration(budget.seconds)}: is too short to train and score {what} "
            f"here, at {pace:,.1f} examples a second. Give it at least {least}."
        )
    grace = plan.rungs[0] / plan.spec.length(min).total_examples(len(plan.data.train))
    grace = max(grace, _MIN_TRAINING_PER_VALIDATION * validating / (trainings * examples / pace))
    is_final_long = min(longest, pace * left) >= max(_EXAMPLES_FOR_FULL_DEPTH, examples + 1)
    return SearchSize(
        examples=None if is_as_written else examples,
        grace=min(grace, 0.99),  # which leaves no early rung
        seconds=seconds + untuned,
        max_epochs=max_epochs(plan.spec, budget),
        full_depth=is_final_long and not plan.spec.search.limits.given,
    )


def _can_have(spec: Spec, examples: int) -> bool:
    """Whether trials can have this length: it is not searched, and each listed config is valid."""
    if any(f"train.{key}" in spec.space.searched_keys() for key in LENGTHS):
        return False
    try:
        load_spec(spec.plain(), {"train.examples": examples})
    except SpecError:
        return False
    return True


def sized(plan: Plan, size: SearchSize) -> Plan:
    old, new = plan.spec, load_spec(plan.spec.plain(), size.overrides())
    spec = replace(new, space=new.space.with_fixed(old.space.fixed_values()), needs=old.needs)
    return replace(plan, spec=spec, rungs=plan_rungs(spec, len(plan.data.train)))


def at_full_depth(plan: Plan) -> Plan:
    """The plan with the depth of pretrained encoders no longer searched.

    Short trials favour few trained blocks, which learn sooner and end lower: the short-horizon
    bias of Wu et al. (2018).
    """
    space = plan.spec.space
    pairs = zip(space.fixed_values(), space.variants, strict=True)
    values = [fixed | full_depth(plan, variant) for fixed, variant in pairs]
    return replace(plan, spec=replace(plan.spec, space=space.with_fixed(values)))
