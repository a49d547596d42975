"""Runs trials in a process of their own, so that one which hangs, crashes or leaks harms no other.

This side runs none of a config's code and imports no torch, so it can always answer the driver.
"""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

import psutil
from pydantic import BaseModel

from trainables.state.causes import Hung, ProcessDied, Raised
from trainables.state.reports import Report
from trainables.storage import open_folder
from trainables.system import subprocesses
from trainables.system.heartbeat import Heartbeat
from trainables.worker.logs import Log
from trainables.worker.trial_process import DUMP_SIGNAL, WANTS_DATA, Unfit

_TICK_SECONDS = 0.5
_BUSY_SECONDS = 5.0  # after this long without a sign of life, the driver is told, and may stop it
# The driver is also told at once of growth by so much, in case the node then runs out of memory.
_GROWTH_MB = 500


class _Terms(BaseModel):
    """The fields of a `Job` that matter here."""

    folder: str
    attempt: int
    patience: float
    first_patience: float


class _Process:
    def __init__(self, can_fetch: bool) -> None:
        self._output, printed = os.pipe()
        os.set_blocking(self._output, False)
        self._child, self.connection = subprocesses.start(
            "trainables.worker.trial_process:serve",
            stdout=printed,
            stderr=printed,
            process_group=0,  # Ctrl-C then misses it, and what it starts can be ended with it
        )
        os.close(printed)
        self.send(can_fetch)
        self.jobs = 0  # how many it has been given

    def send(self, message: Any) -> None:
        with suppress(OSError):  # if it is dead, `receive` says so
            self.connection.send(message)

    def receive(self, log: Log) -> Any:
        """Its next message, or None if none comes within a tick. Raises EOFError if it is dead."""
        dead = self._child.poll() is not None
        ready = wait([self.connection, self._output], _TICK_SECONDS)
        self._drain(log)
        if self.connection in ready:
            try:
                return self.connection.recv()
            except OSError:
                raise EOFError from None
        if dead:
            raise EOFError
        return None

    def memory_mb(self) -> float:
        """The process's resident memory; 0 once it has ended."""
        with suppress(psutil.Error):
            return psutil.Process(self._child.pid).memory_info().rss / 2**20
        return 0.0

    def dump_stacks(self, log: Log) -> None:
        self._drain(log)
        log.add("The trial is being ended. This is where it was:")
        self._child.send_signal(DUMP_SIGNAL)
        wait([self._output], 4 * _TICK_SECONDS)
        time.sleep(_TICK_SECONDS)  # for the rest of the dump

    def end(self, log: Log, grace: float = 0) -> int:
        """Returns its exit status, or minus the number of the signal that ended it."""
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # it may be stuck in a device's driver
            self._child.wait(_BUSY_SECONDS)
        self._drain(log)
        self.connection.close()
        os.close(self._output)
        return -signal.SIGKILL if self._child.returncode is None else self._child.returncode

    def _drain(self, log: Log) -> None:
        with suppress(BlockingIOError):
            log.write(os.read(self._output, 2**20))  # more than a pipe holds


class Supervisor:
    """Give it a job with `begin`, and call `report` until a report is the last or you want no more.

    `fetch` gives the files of the prepared data, to a node that does not have them yet.
    """

    def __init__(self, fetch: Callable[[], Mapping[str, bytes]] | None = None) -> None:
        self.memory_mb = 0.0  # that the process held at the last report
        self._fetch = fetch
        self._process: _Process | None = None
        self._busy = False  # the process has been asked for a report, and has not given it yet
        self._beat = Heartbeat()
        self._silence = 0.0  # seconds since that beat

    def begin(self, job: str) -> None:
        """`job` is a `Job` as JSON."""
        if self._busy:
            self.close()
        self._job, self._terms = job, _Terms.model_validate_json(job)
        self._log = Log(open_folder(self._terms.folder), self._terms.attempt)
        self._begun = False

    def report(self) -> Report:
        """Train for one more piece, or for a few more seconds of one that shows no life."""
        try:
            report = self._next_report()
        except OSError as error:  # no process can be started
            report = _outside(error)
        self.memory_mb = self._process.memory_mb() if self._process else 0.0
        if report.outside:  # saving the log would wait for the same broken storage again
            return report
        try:
            self._log.save()
        except OSError as error:
            if not report.last:
                return _outside(error)
        return report

    def close(self) -> None:
        """End the process. If it is in the middle of something, the log says of what."""
        if self._process:
            if self._busy:
                self._process.dump_stacks(self._log)
            self._end()
            with suppress(OSError):
                self._log.save()

    def _next_report(self) -> Report:
        while True:
            process = self._ask()
            # A lack of memory may be the doing of earlier trials. Only a new process can tell.
            used = process.jobs > 1
            try:
                answer = self._answer(process)
            except EOFError:
                status = self._end(grace=_BUSY_SECONDS)
                if not used:
                    return self._death(status)
                how = subprocesses.ending(status)
                self._log.add(f"Its process died ({how}), after running other trials.")
                continue
            if isinstance(answer, Unfit):
                self._log.add(f"It gets a new process, since {answer.why}.")
            elif used and answer.progress and answer.progress.state == "out_of_memory":
                self._log.add("It gets a new process, since a used one ran out of memory.")
            else:
                return answer
            self._end()

    def _ask(self) -> _Process:
        if self._process is None:
            self._process, self._begun = _Process(self._fetch is not None), False
        if not self._busy:
            self._process.send(None if self._begun else self._job)
            if not self._begun:
                self._process.jobs += 1
            self._busy, self._begun, self._beat, self._silence = True, True, Heartbeat(), 0.0
        return self._process

    def _answer(self, process: _Process) -> Report | Unfit:
        tell_at = self._silence + _BUSY_SECONDS
        while self._silence < tell_at and process.memory_mb() < self.memory_mb + _GROWTH_MB:
            began = time.monotonic()
            message = process.receive(self._log)
            # A longer wait means that this process was frozen too, which is not the trial's fault.
            self._silence += min(time.monotonic() - began, 2 * _TICK_SECONDS)
            if isinstance(message, Report | Unfit):
                self._busy = False
                return message
            if isinstance(message, Heartbeat):
                self._beat, self._silence, tell_at = message, 0.0, _BUSY_SECONDS
            elif message == WANTS_DATA and self._fetch:
                process.send(self._fetch())
            elif (stage := self._beat.stage) and self._silence > self._limit():
                process.dump_stacks(self._log)
                self._end()
                return Report(error=Hung(stage=stage, seconds=self._silence))
        return Report()

    def _limit(self) -> float:
        patience = self._terms.first_patience if self._beat.first else self._terms.patience
        return max(patience, self._beat.overdue_after)

    def _death(self, status: int) -> Report:
        if (
            status > 0 and self._beat == Heartbeat()
        ):  # before it got to the config, as without torch
            said = self._log.last_line()
            return _outside(ChildProcessError(f"no process for trials could be started: {said}"))
        return Report(error=ProcessDied(how=subprocesses.ending(status)))

    def _end(self, grace: float = 0) -> int:
        assert self._process
        process, self._process, self._busy = self._process, None, False
        return process.end(self._log, grace)


def _outside(error: OSError) -> Report:
    return Report(error=Raised(exception=type(error).__name__, message=str(error)), outside=True)
