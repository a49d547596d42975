"""`fit`: a search and then the final training, within one time budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cluster.backends.backend import Backend
from cluster.logs import get_logger
from cluster.run.lease import Lease
from cluster.run.record import RunRecord
from cluster.run.time_budget import TimeBudget
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from cluster.search.stopping import StoppingRule
from cluster.spec.plan import Plan
from cluster.spec.settings import show_duration
from cluster.workflows.retraining import flow
from cluster.workflows.retraining.averaging import MAX_AVERAGED
from cluster.workflows.retraining.options import Options
from cluster.workflows.sizing import at_full_depth, max_examples, measure_search, sized
from trainables.storage import Location

logger = get_logger(__name__)

_FULL_DEPTH = (
    "Proposed configs train as many of the encoder's blocks as the spec allows, since short trials "
    "favour fewer than a long training does."
)


class Fit:
    """What a `fit` adds to a search. `searches` calls its methods in the order that they stand."""

    def __init__(self, budget: TimeBudget, address: str | None, observer: Observer) -> None:
        self.budget, self._address, self._observer = budget, address, observer
        self.model: tuple[Location, dict[str, Any]] | None = None  # its folder and its result

    def size(self, plan: Plan, backend: Backend) -> Plan:
        """The plan, sized to the budget unless an earlier driver has done that."""
        if not self.budget.search:
            self.budget.search = measure_search(plan, backend, self.budget)
            plan = sized(plan, self.budget.search)
        deepest = at_full_depth(plan) if self.budget.search.full_depth else plan
        is_changed = deepest.spec.space.fixed_values() != plan.spec.space.fixed_values()
        if is_changed and _FULL_DEPTH not in self.budget.decisions:
            self.budget.decisions.append(_FULL_DEPTH)
            logger.info(_FULL_DEPTH)
        return deepest

    @contextmanager
    def searching(self, driver: Driver) -> Iterator[None]:
        plan, budget = driver.plan, self.budget
        longest = max_examples(plan, budget)
        # With few labels, what pays is to have some trials to average.
        has_full_length = plan.spec.starts() and plan.rungs[-1] >= longest
        driver.stopping_rule = StoppingRule(
            lambda: budget.left,
            longest,
            plan.trainings_per_trial,
            MAX_AVERAGED if has_full_length else 1,
        )
        with budget.kept_in(driver.record.folder):
            yield
            trials = driver.record.trials
            has_all = len(trials) >= min(driver.budget.trials, plan.spec.space.size())
            reason = driver.reason_to_stop or (
                "the spec allows no more" if has_all else "the final training needs the rest"
            )
            budget.decisions.append(
                f"The search ended after {len(trials):,} trials and {show_duration(budget.used)} "
                f"of {show_duration(budget.seconds)}, since {reason}."
            )
        logger.info(budget.decisions[-1])

    def finish(self, record: RunRecord, lease: Lease, backend: Backend) -> None:
        """Train the final model. The search's lease stays held, so the run never seems idle."""
        backend.close()
        if lease.stop_asked:
            raise KeyboardInterrupt
        self._observer.retraining(record)
        options = Options(top=1, seeds=None, trial=None, baseline=False, refit=True)
        location = record.folder.location
        self.model = flow.retrain(location, (), options, self._address, self._observer, self.budget)
