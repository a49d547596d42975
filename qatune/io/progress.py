"""Progress and time left, on standard error: a bar on a terminal, else a line now and then.

In a notebook it is one line that is written over.
"""

import logging
import math
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from rich import progress as bars
from rich.console import Console

from cluster.logs import PARENT, is_quiet, notes_to
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.observer import Observer
from cluster.spec.settings import show_duration
from cluster.text import printable
from trainables.state.progress import Point, Progress

_QUIET_SECONDS = 2  # work that ends sooner shows nothing
_LINE_SECONDS, _NOTEBOOK_SECONDS = 20, 1


class Meter(ExitStack, Observer):
    """A progress bar with the time left. Use it in a `with` block, whose end removes the bar."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._began, self._shown_at = time.monotonic(), -math.inf
        self._first: tuple[float, float] | None = None  # a time, and the share done by then
        self._bar: bars.Progress | None = None
        self._cell: Any = None

    def update(
        self, done: float, text: str, at_once: bool = False, left: float | None = None
    ) -> None:
        """Show that the share `done` is complete. `left` is in seconds, and is used only until
        the meter has measured its own rate.
        """
        if is_quiet():
            return
        now = time.monotonic()
        self._first = self._first or (now, done)  # the rate excludes set-up and resumed work
        if done > self._first[1] and (now - self._first[0] >= _QUIET_SECONDS or done == 1):
            left = (1 - done) * (now - self._first[0]) / (done - self._first[1])
        if now - self._began < _QUIET_SECONDS and not at_once:
            return
        time_left = "" if left is None else f", about {show_duration(left)} left"
        line = f"[{done:.0%}{time_left}] {printable(text)}"
        pause = _NOTEBOOK_SECONDS if self._console.is_jupyter else _LINE_SECONDS
        if self._console.is_terminal and not self._console.is_jupyter:
            self._draw(done, line, at_once)
        elif at_once or done == 1 or now - self._shown_at >= pause:
            self._shown_at = now
            self._write(line)

    def showing_notes(self, unless: object = None) -> AbstractContextManager[None]:
        """Show the block's notes beside the progress, unless a log handler is given them."""
        if unless or is_quiet() or (PARENT.hasHandlers() and PARENT.isEnabledFor(logging.INFO)):
            return nullcontext()
        return notes_to(lambda note: self._say(f"note: {note}"), max_level=logging.INFO)

    def _say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def _draw(self, done: float, line: str, at_once: bool) -> None:
        if self._bar is None:
            columns = bars.BarColumn(12), bars.TextColumn("{task.description}", markup=False)
            self._bar = bars.Progress(
                *columns, console=self._console, transient=True, redirect_stdout=False
            )
            self.enter_context(self._bar).add_task(line, total=1)
        self._bar.update(self._bar.task_ids[0], completed=done, description=line, refresh=at_once)

    def _write(self, line: str) -> None:
        if not self._console.is_jupyter:
            return self._say(line)
        from IPython.display import DisplayHandle

        show = self._cell.update if self._cell else None
        self._cell = self._cell or DisplayHandle()
        return (show or self._cell.display)({"text/plain": line}, raw=True)


class TrainingMeter(Meter):
    """An `on_progress` for `train`."""

    def __init__(self, rule: str | None) -> None:
        super().__init__()
        self._rule, self._evaluations = rule, 0

    def __call__(self, progress: Progress, history: list[Point], steps: int) -> None:
        validated = len(progress.evaluations) > self._evaluations
        self._evaluations = len(progress.evaluations)
        if progress.step:
            left = progress.seconds * (steps / progress.step - 1)
            self.update(
                progress.step / steps, _state(progress, history, steps, self._rule), validated, left
            )


class RetrainingMeter(Meter):
    """An `observer` for `retrain`. The share and the time left are those of all its trainings."""

    def started(self, record: RunRecord, budget: Budget) -> None:
        from trainables.state.config import TrialConfig  # only now, since it imports torch

        self._record, self._first = record, None
        self._rule = None if record.info.spec["data"]["train_on_validation"] else record.info.rule
        self._evaluations = {trial.number: len(trial.evaluations) for trial in record.trials}
        self._steps = {}
        for trial in record.trials:
            train = TrialConfig.from_flat(trial.config).train
            examples = train.total_examples(record.info.data["train_questions"])
            self._steps[trial.number] = train.steps_for(examples)

    def progressed(self, trial: Trial) -> None:
        if not trial.step:
            return
        self._steps[trial.number] = steps = trial.total_steps or self._steps[trial.number]
        trials = self._record.trials
        validated = len(trial.evaluations) > self._evaluations[trial.number]
        self._evaluations[trial.number] = len(trial.evaluations)
        shares = [1 if each.broken else each.step / self._steps[each.number] for each in trials]
        text = _state(trial, self._record.history(trial), steps, self._rule)
        if len(trials) > 1:
            text = f"training {list(self._steps).index(trial.number) + 1} of {len(trials)}, {text}"
        running = max(1, sum(each.state == "running" for each in trials))
        left = trial.seconds * steps / trial.step * (len(trials) - sum(shares)) / running
        self.update(sum(shares) / len(trials), text, validated, left)


class FitMeter(RetrainingMeter):
    """An `observer` that shows the final training of a `fit`, and nothing of a search."""

    is_retraining = False

    def retraining(self, record: RunRecord) -> None:
        self.is_retraining = True

    def started(self, record: RunRecord, budget: Budget) -> None:
        if self.is_retraining:
            super().started(record, budget)

    def progressed(self, trial: Trial) -> None:
        if self.is_retraining:
            super().progressed(trial)


def _state(progress: Progress, history: list[Point], steps: int, rule: str | None) -> str:
    """Without a `rule`, it leaves out the validation score."""
    text = f"step {progress.step} of {steps}"
    if history:
        text += f", loss {history[-1].loss:.2f} (chance {history[-1].chance:.2f})"
    if progress.evaluations and rule:
        text += f", validation F1 {progress.evaluations[-1].f1:.1f} by {rule}"
    return text
