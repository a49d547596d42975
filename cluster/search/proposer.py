"""Turning a sampler's candidates into new trials."""

import random
from collections.abc import Iterator

from cluster.run.trial import BASELINE, Trial
from cluster.search.recipes import models_of, nearest_to_recipe
from cluster.search.samplers import Candidate, Sampler, load_sampler
from cluster.search.samplers._optuna import OptunaSampler
from cluster.search.state import SearchState
from cluster.spec.plan import Plan
from search_spaces.space import Config, random_chooser
from trainables.state.config import TrialConfig

_MAX_DRAWS_PER_LISTED_CONFIG, _BASELINE_DRAWS = 2000, 40
_RECIPES = (BASELINE, "recipe")  # the proposers whose configs are recipes


class Proposer:
    """Takes the first candidate that is valid and is no duplicate of an earlier trial.

    The configs that the spec lists come first, then the baseline, then the sampler's. If none of
    those will do, random ones and then the whole grid are tried, so that a small space is always
    exhausted.
    """

    def __init__(self, plan: Plan, search: SearchState) -> None:
        self._plan, self._search = plan, search
        self._listed = plan.spec.listed()
        chosen = search.settings.sampler
        self._samplers: dict[str, Sampler] = (
            {type(plan.sampler).__name__: OptunaSampler(plan)}
            if plan.sampler
            else {chosen: load_sampler(chosen, plan)}
        )
        self._samplers |= {name: load_sampler(name, plan) for name in ("random", "grid")}
        self._tried = {plan.identity(TrialConfig.from_flat(t.config)) for t in search.trials}
        self._baseline = _usual_fine_tuning(plan, search)

    def propose(self) -> Trial | None:
        """The next new trial; None if the space is exhausted."""
        trials, limits = self._search.trials, self._search.limit_filter
        number = trials[-1].number + 1 if trials else 0
        # A trial has a generator of its own, so a resumed search draws what it would have drawn.
        rng = random.Random(f"{self._search.settings.seed}/{number}")
        for listed, candidate in self._candidates(rng):
            config = self._plan.resolve(candidate.config)
            # An unmeasured shape, or a known good config that is over the limits, is replaced by
            # the nearest shape that is within them.
            is_known_good = candidate.proposer in (*_RECIPES, "probe", "earlier run")
            if config and not limits.allows(config):
                moves = listed is None and (is_known_good or not limits.cost(config))
                config = self._plan.resolve(limits.nearest(candidate.config)) if moves else None
            if config and limits.allows(config) and self._plan.identity(config) not in self._tried:
                cost = limits.cost(config)
                self._tried.add(self._plan.identity(config))
                length = config.train.total_examples(len(self._plan.data.train))
                proposer = BASELINE if self._is_baseline(config) else candidate.proposer
                return Trial(
                    number=number,
                    config=config.flat(),
                    latency_ms=cost[0] if cost else None,
                    listed=listed,
                    recipe=proposer in _RECIPES,
                    proposer=proposer,
                    length=None if length == self._search.rungs[-1] else length,
                )
        return None

    def _is_baseline(self, config: TrialConfig) -> bool:
        baseline = self._baseline and self._plan.resolve(self._baseline)
        return bool(baseline and self._plan.identity(baseline) == self._plan.identity(config))

    def _candidates(self, rng: random.Random) -> Iterator[tuple[int | None, Candidate]]:
        """Candidates in order of preference, each with its index in the spec's list or None."""
        space, trials = self._plan.spec.space, self._search.trials
        taken = [t.listed for t in trials if t.listed is not None] if self._listed else []
        for position in range(max(taken, default=-1) + 1, len(self._listed)):
            for _ in range(_MAX_DRAWS_PER_LISTED_CONFIG):  # the keys that it leaves out are random
                config = space.draw(random_chooser(rng), self._listed[position])
                yield position, Candidate(config, "spec")
        if self._baseline and not any(trial.proposer == BASELINE for trial in trials):
            yield None, Candidate(self._baseline, BASELINE)
        for name, sampler in self._samplers.items():
            for config, proposer in sampler.candidates(self._search, rng):
                yield None, Candidate(config, proposer or name)


def _usual_fine_tuning(plan: Plan, search: SearchState) -> Config | None:
    """The valid config nearest to it, on the best base model that already answers."""
    rng = random.Random(search.settings.seed)
    found = models_of(plan.spec.space, search.untuned) if search.untuned else []
    models = [model for model in found if model.answers]
    draws = (nearest_to_recipe(m, plan.epochs, rng) for m in models for _ in range(_BASELINE_DRAWS))
    return next(filter(plan.resolve, draws), None)
