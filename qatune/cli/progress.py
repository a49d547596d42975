"""Show a search's progress on standard error: a live table on a terminal, or else log lines."""

import math
from collections import Counter
from contextlib import ExitStack
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from cluster.logs import is_quiet
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.observer import Observer
from cluster.spec.settings import show_duration
from qatune.analysis.labels import settings_text
from qatune.analysis.run import Run
from qatune.cli.terminal import console, leaderboard, say
from qatune.io.progress import RetrainingMeter

if TYPE_CHECKING:
    from cluster.spec.plan import Plan, Smoke


def show_plan(plan: "Plan", stderr: bool) -> None:
    lines = plan.describe()
    width = max(map(len, lines))
    for label, text in lines.items():
        say(f"{label:{width}}  {text}", stderr)


def show_smoke(smoke: "Smoke", searched: list[str]) -> None:
    sizes = [key for key in searched if key.startswith("model.") or key == "train.batch_size"]
    for each in smoke.tries:
        gpu = f" and {each['peak_gpu_mb']:,.0f} MB of the GPU's" if each["peak_gpu_mb"] else ""
        parts = f", a batch in {each['batch_parts']} parts" if each["batch_parts"] > 1 else ""
        say(
            f"\n{each['node']}, on {each['device']}: "
            + settings_text(each["config"], sizes or ["model.name"])
        )
        say(
            f"  peak memory {each['peak_memory_mb']:,.0f} MB{gpu}{parts}; "
            f"{each['examples_per_second']:,.0f} examples a second and "
            f"{show_duration(each['validation_seconds'])} a validation, so about "
            f"{show_duration(each['trial_seconds'])} for a full trial"
        )
    for each in smoke.packings:
        say(f"\nWith {each['node']}, {each['reason']}")
    if smoke.search_seconds:
        say(
            f"\nAt the slowest of these, the search would train for about "
            f"{show_duration(smoke.search_seconds)} on {smoke.slots} slots."
        )


class SearchDisplay(Observer, ExitStack):
    """The observer that shows a search's progress. Use it in a `with` block."""

    def __init__(self) -> None:
        ExitStack.__init__(self)
        self._console = console(stderr=True)
        self.record: RunRecord | None = None
        self.final: RetrainingMeter | None = None  # which takes over for a fit's final training

    def retraining(self, record: RunRecord) -> None:
        self.close()
        self.record, self.final = record, self.enter_context(RetrainingMeter())

    def progressed(self, trial: Trial) -> None:
        if self.final:
            self.final.progressed(trial)

    def planned(self, plan: "Plan") -> None:
        if not is_quiet():
            show_plan(plan, stderr=True)

    def started(self, record: RunRecord, budget: Budget) -> None:
        if self.final:
            self.final.started(record, budget)
            return
        self.record, self._run, self._budget = record, Run(record), budget
        if is_quiet():
            return
        say(f"\nSearching into {record.folder}", stderr=True)
        if self._console.is_terminal:
            self.enter_context(
                Live(
                    console=self._console,
                    get_renderable=self._view,
                    refresh_per_second=1,
                    transient=True,
                )
            )

    def changed(self, trial: Trial) -> None:
        if self.final or self._console.is_terminal or is_quiet():
            return
        if trial.state == "running" and trial.spells[-1].node == "":
            event = f"continues from step {trial.step}" if trial.step else "starts"
            event += f": {settings_text(trial.config, self._run.record.info.searched)}"
        else:
            event = f"{trial.state} at step {trial.step}"
            if trial.evaluations and (last := trial.evaluations[-1]).step == trial.step:
                event += f", F1 {last.f1:.1f}, loss {last.loss:.2f}"
            event += f". {trial.reason}" if trial.reason else ""
        say(f"[{self._time()}; {self._leader()}] trial {trial.number} {event}", stderr=True)

    def _time(self) -> str:
        spent, left = show_duration(self._budget.spent), self._budget.left
        if left <= 0:
            return f"{spent}, finishing the leader"
        if left < math.inf:
            return f"{spent}, {show_duration(left)} left"
        trials = [trial for trial in self._run.record.trials if trial.origin is None]
        ended = sum(len(trial.spells) > 1 or trial.state != "running" for trial in trials)
        if (
            self._run.record.info.spec["search"]["reduction"]
            <= ended
            < self._budget.trials
            < math.inf
        ):
            left = self._budget.spent * (self._budget.trials / ended - 1)
            return f"{spent}, about {show_duration(left)} left"
        return spent

    def _leader(self) -> str:
        leader = next(iter(self._run.trials), None)
        if not leader or not leader.evaluations or leader.broken:
            return "no leader yet"
        rule = self._run.record.info.rule
        return f"leader {leader.number}, F1 {leader.evaluations[-1].f1:.1f} by {rule}"

    def _view(self) -> RenderableType:
        rows = self._run.rows()
        running = [row for row in rows if row["state"] == "running"]
        room = max(2, (self._console.height - 5) // 3)
        shown = {row["trial"] for row in (rows[:1] + running + rows[1:])[:room]}
        total = f" of {self._budget.trials}" if self._budget.trials < math.inf else ""
        counts = f"{len(rows)}{total} trials: {state_counts(self._run)}"
        header = f"{self._time()} | {self._leader()} | {counts}"
        table = leaderboard(
            [r for r in rows if r["trial"] in shown], self._run.record.info.searched
        )
        return Group(Text(header, "bold"), table)


def state_counts(run: Run) -> str:
    """The number of trials in each state, as text."""
    states = Counter(trial.state for trial in run.trials)
    return ", ".join(f"{count} {state.replace('_', ' ')}" for state, count in states.items())
