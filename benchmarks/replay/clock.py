"""Workers on a simulated clock, whose trainings are looked up in a table."""

import heapq
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmarks.replay.table import Curve, Task
from search_spaces.space import Config


@dataclass(eq=False)
class Run:
    number: int
    curve: Curve
    handle: Any = None  # the search method's own object for this run
    rung: int = -1  # the last one at which it was scored
    diverged: bool = False
    train_seconds: float = 0.0
    seconds: float = 0.0


class Player(ABC):
    """A search method under replay. All pay the same to train and validate, and nothing to
    decide.
    """

    def __init__(self, table: Task, rungs: list[int]) -> None:
        """`rungs` are the indices of the table's rungs at which it validates."""
        self.table, self.rungs = table, rungs
        self.runs: list[Run] = []
        self.now = 0.0
        self._trainer = table.trainer()

    @abstractmethod
    def start(self) -> Run | None:
        """The run that a free worker starts or resumes, if any."""

    @abstractmethod
    def goes_on(self, run: Run) -> bool:
        """Whether a run continues. Called when it has reached a rung or diverged."""

    def pick(self) -> Run | None:
        """The best by its latest F1, as Ray's `get_best_result` has it."""
        scored = [run for run in self.runs if run.rung >= 0 and not run.diverged]
        return max(scored, key=lambda run: run.curve.f1[run.rung], default=None)

    def add(self, config: Config, handle: Any = None) -> Run:
        self.runs.append(Run(len(self.runs), self._trainer(config), handle))
        return self.runs[-1]

    def is_over(self, run: Run) -> bool:
        return run.diverged or run.rung == self.rungs[-1]


class Outcome(NamedTuple):
    regrets: list[float]  # at each budget
    to_top: float  # the compute at which a run in the table's top 5% was first fully trained


def play(player: Player, workers: int, budgets: list[float]) -> Outcome:
    """Replay a search, and take the regret of its pick at each budget.

    Budgets are in mean full trainings. A pick is judged by its F1 when fully trained.
    """
    table, events = player.table, list[tuple[float, int, int]]()
    unit, regrets, to_top = table.training_seconds / workers, [], math.inf

    def schedule(run: Run) -> None:
        rung = next(rung for rung in player.rungs if rung > run.rung)
        seconds = run.curve.train_seconds[rung] - run.train_seconds + run.curve.validation_seconds
        heapq.heappush(events, (player.now + seconds, run.number, rung))

    for budget in budgets:
        while True:
            while len(events) < workers and (run := player.start()):
                schedule(run)
            if not events or events[0][0] > budget * unit:
                break
            player.now, number, rung = heapq.heappop(events)
            run = player.runs[number]
            _advance(run, rung)
            if player.is_over(run) and not run.diverged and run.curve.final_f1 >= table.top:
                to_top = min(to_top, player.now / unit)
            if player.goes_on(run) and not player.is_over(run):
                schedule(run)
        pick = player.pick() or player.runs[0]
        regrets.append(table.regret(pick.curve))
    return Outcome(regrets, to_top)


def _advance(run: Run, rung: int) -> None:
    curve = run.curve
    run.seconds += curve.train_seconds[rung] - run.train_seconds + curve.validation_seconds
    run.train_seconds = curve.train_seconds[rung]
    if rung < len(curve.f1):
        run.rung = rung
    else:
        run.diverged = True
