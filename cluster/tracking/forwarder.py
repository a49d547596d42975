"""Forwarding a search's trials to its trackers, in a thread so that no trial waits for them."""

import hashlib
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from importlib import import_module
from importlib.util import find_spec

from pydantic import TypeAdapter

from cluster.logs import get_logger
from cluster.run.record import TRACKED_FILE, RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.observer import Observer
from cluster.spec.spec import Spec
from cluster.tracking.tracker import Row, TrackedRun, Tracker
from trainables.system.secrets import redacted

logger = get_logger(__name__)

_SENT_STEPS = TypeAdapter(dict[str, tuple[int, int, str]])
_RETRY_SECONDS = 60


def refuse_missing_trackers(spec: Spec) -> None:
    for name in spec.search.track:
        if not find_spec(name):
            raise spec.place("search.track").error(
                f"search.track: {name} is not installed here. Run: pip install {name}"
            )


@contextmanager
def tracking(spec: Spec, record: RunRecord, observer: Observer) -> Iterator[Observer]:
    """Wrap `observer` so that trials also go to the spec's trackers. Flushes at the block's end."""
    if not spec.search.track:
        yield observer
        return
    forwarder = _Forwarder(spec, record, observer)
    try:
        yield forwarder
    finally:
        forwarder.close()


class _Forwarder(Observer):
    def __init__(self, spec: Spec, record: RunRecord, observer: Observer) -> None:
        self._record, self._observer, self._names = record, observer, spec.search.track
        self._search, self._group = spec.name, f"{spec.slug}-{record.info.created}"
        self._trackers: dict[str, Tracker] = {}
        self._retry_at: dict[str, float] = {}  # for each tracker that has failed
        self._closing = False
        self._waiting: dict[int, Trial] = {}  # only a trial's newest state is sent
        self._last_sent: dict[tuple[str, int], tuple[str, int, int]] = {}  # by tracker and trial
        self._thread = ThreadPoolExecutor(1, "tracking")

    def started(self, record: RunRecord, budget: Budget) -> None:
        self._observer.started(record, budget)

    def progressed(self, trial: Trial) -> None:
        self._observer.progressed(trial)
        self._queue(trial)

    def changed(self, trial: Trial) -> None:
        self._observer.changed(trial)
        self._queue(trial)

    def close(self) -> None:
        """Flush, including what a tracker has missed, such as trials from before it was enabled."""
        self._closing = True  # retry each tracker only once more, as a dead server is slow to fail
        self._thread.submit(self._retry_at.update, dict.fromkeys(self._retry_at, 0.0))
        for trial in self._record.trials:
            self._queue(trial)
        self._thread.shutdown()
        for name, tracker in self._trackers.items():
            with self._catching_errors(name):
                tracker.close()

    def _queue(self, trial: Trial) -> None:
        self._waiting[trial.number] = trial.model_copy(deep=True)
        # In this thread's context, so that a tracker's failure reaches `Observer.noted`.
        self._thread.submit(copy_context().run, self._send, trial.number)

    def _send(self, number: int) -> None:
        if (trial := self._waiting.pop(number, None)) is None:
            return
        state = trial.state, trial.step, len(trial.evaluations)
        for name in self._names:
            is_due = time.monotonic() >= self._retry_at.get(name, 0)
            if is_due and self._last_sent.get((name, number)) != state:
                with self._catching_errors(name):
                    self._update(name, trial)
                    self._last_sent[name, number] = state

    def _update(self, name: str, trial: Trial) -> None:
        if name not in self._trackers:
            self._trackers[name] = import_module(f"cluster.tracking.to_{name}").Tracker()
        folder, size = self._record.trial_folder(trial), trial.config["train.batch_size"]
        sent = (
            _SENT_STEPS.validate_json(folder.read(TRACKED_FILE)) if folder.has(TRACKED_FILE) else {}
        )
        trained, scored, state = sent.get(name, (0, 0, ""))
        history = self._record.history(trial)
        points = [point for point in history if point.step > trained]
        rungs = trial.evaluations[scored:]
        if state == trial.state and not (points or rungs):
            return
        rows = [_row("train", p.step * size, p.model_dump(exclude={"step"})) for p in points]
        rows += [_row("validation", scores.examples, scores.scores()) for scores in rungs]
        digest = hashlib.sha256(f"{self._group}/{trial.number}/{trial.config}".encode())
        earlier = len(history) - len(points) + scored
        run = TrackedRun(
            self._search,
            self._group,
            digest.hexdigest()[:20],
            trial,
            earlier,
            self._record.info.rule,
        )
        self._trackers[name].update(run, sorted(rows, key=lambda row: row[0]))
        sent[name] = points[-1].step if points else trained, len(trial.evaluations), trial.state
        folder.write_json(TRACKED_FILE, sent)

    @contextmanager
    def _catching_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each library has its own, and none may end the search
            logger.debug("%s failed: %r", name, error)
            if name not in self._retry_at:
                cause = redacted(str(error)).strip().partition("\n")[0]
                logger.warning(
                    f"{name} failed ({cause:.300}). The search goes on. Whatever is still missing "
                    f"at its end, `qatune resume RUN --track {name}` sends."
                )
            self._retry_at[name] = math.inf if self._closing else time.monotonic() + _RETRY_SECONDS


def _row(kind: str, examples: int, values: dict[str, float]) -> Row:
    return examples, {f"{kind}/{name}": value for name, value in values.items()}
