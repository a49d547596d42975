"""Run trials in a child process, and detect when one hangs, crashes or leaks memory.

A hung trial is noticed in `Supervisor._wait_for_report`: its heartbeat (`system/heartbeat.py`) has
been silent for longer than `Supervisor._hang_timeout`. The supervisor runs none of a config's code
and imports no torch, so it can always answer the driver.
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
from trainables.worker.trial_process import DUMP_SIGNAL, WANTS_DATA, NeedsRestart

_POLL_SECONDS = 0.5
# After this long without a heartbeat, the driver gets an empty report, and may stop the trial.
_KEEPALIVE_SECONDS = 5.0
_EXIT_SECONDS = 5.0  # the longest wait for a process to exit
# Memory growth of this much is also reported at once, in case the node then runs out of memory.
_REPORTED_GROWTH_MB = 500


class _JobSettings(BaseModel):
    """The fields of a `Job` that the supervisor needs. `Job` itself would import torch."""

    folder: str
    attempt: int
    gpus: float
    patience: float
    first_patience: float


class _Process:
    """The child process (`trial_process.py`), with its connection and its captured output."""

    def __init__(self, can_fetch: bool, has_gpus: bool) -> None:
        self._output, printed = os.pipe()
        os.set_blocking(self._output, False)
        self._child, self.connection = subprocesses.start(
            "trainables.worker.trial_process:serve",
            {}
            if has_gpus
            else {"CUDA_VISIBLE_DEVICES": ""},  # or torch's optimisers open a context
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
        """Its next message, or None if none comes within a poll. Raises EOFError if it is dead."""
        dead = self._child.poll() is not None
        ready = wait([self.connection, self._output], _POLL_SECONDS)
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
        """Have the process write its stack traces to the log."""
        self._drain(log)
        log.add("The trial is being ended. This is where it was:")
        self._child.send_signal(DUMP_SIGNAL)
        wait([self._output], 4 * _POLL_SECONDS)
        time.sleep(_POLL_SECONDS)  # for the rest of the dump

    def end(self, log: Log, grace: float = 0) -> int:
        """Kill its process group after `grace` seconds. Returns its exit status, or -signal."""
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # it may be stuck in a device's driver
            self._child.wait(_EXIT_SECONDS)
        self._drain(log)
        self.connection.close()
        os.close(self._output)
        return -signal.SIGKILL if self._child.returncode is None else self._child.returncode

    def _drain(self, log: Log) -> None:
        with suppress(BlockingIOError):
            log.write(os.read(self._output, 2**20))  # more than a pipe holds


class Supervisor:
    """Runs one job at a time. Call `begin`, then `report` until a report is the last.

    `fetch` gives the files of the prepared data, to a node that does not have them yet.
    """

    def __init__(self, fetch: Callable[[], Mapping[str, bytes]] | None = None) -> None:
        self.memory_mb = 0.0  # that the process held at the last report
        self._fetch = fetch
        self._process: _Process | None = None
        self._busy = False  # the process has been asked for a report, and has not given it yet
        self._beat = Heartbeat()
        self._silent_seconds = 0.0  # seconds since that beat

    def begin(self, job: str) -> None:
        """`job` is a `Job` as JSON."""
        if self._busy:
            self.close()
        self._job, self._settings = job, _JobSettings.model_validate_json(job)
        self._log = Log(open_folder(self._settings.folder), self._settings.attempt)
        self._job_sent, self.memory_mb = False, 0.0

    def report(self) -> Report:
        """Train for one more interval. If the trial is silent, return an empty report meanwhile."""
        try:
            report = self._next_report()
        except OSError as error:  # no process can be started
            report = _infrastructure_error(error)
        self.memory_mb = self._process.memory_mb() if self._process else 0.0
        if report.infrastructure:  # saving the log would wait for the same broken storage again
            return report
        try:
            self._log.save()
        except OSError as error:
            if not report.last:
                return _infrastructure_error(error)
        return report

    def close(self) -> None:
        """End the process. If it is busy, its stack traces go into the log first."""
        if self._process:
            if self._busy:
                self._process.dump_stacks(self._log)
            self._end()
            with suppress(OSError):
                self._log.save()

    def _next_report(self) -> Report:
        """Get a report. If earlier trials may have spoilt the process, retry in a new one."""
        while True:
            process = self._request_report()
            # A lack of memory may be the doing of earlier trials. Only a new process can tell.
            reused = process.jobs > 1
            try:
                answer = self._wait_for_report(process)
            except EOFError:
                status = self._end(grace=_EXIT_SECONDS)
                if not reused:
                    return self._death_report(status)
                how = subprocesses.describe_exit(status)
                self._log.add(f"Its process died ({how}), after running other trials.")
                continue
            if isinstance(answer, NeedsRestart):
                self._log.add(f"It gets a new process, since {answer.reason}.")
            elif reused and answer.progress and answer.progress.state == "out_of_memory":
                self._log.add("It gets a new process, since a used one ran out of memory.")
            else:
                return answer
            self._end()

    def _request_report(self) -> _Process:
        """Request the next report, unless one is pending. Starts a process if there is none."""
        if self._process is None:
            self._process = _Process(self._fetch is not None, self._settings.gpus > 0)
            self._job_sent = False
        if not self._busy:
            self._process.send(None if self._job_sent else self._job)
            if not self._job_sent:
                self._process.jobs += 1
            self._busy, self._job_sent, self._beat, self._silent_seconds = (
                True,
                True,
                Heartbeat(),
                0.0,
            )
        return self._process

    def _wait_for_report(self, process: _Process) -> Report | NeedsRestart:
        """Wait for the process's report, and kill it as hung if its heartbeat times out."""
        keepalive_at = self._silent_seconds + _KEEPALIVE_SECONDS
        while (
            self._silent_seconds < keepalive_at
            and process.memory_mb() < self.memory_mb + _REPORTED_GROWTH_MB
        ):
            began = time.monotonic()
            message = process.receive(self._log)
            # A longer wait means that this process was frozen too, which is not the trial's fault.
            self._silent_seconds += min(time.monotonic() - began, 2 * _POLL_SECONDS)
            if isinstance(message, Report | NeedsRestart):
                self._busy = False
                return message
            if isinstance(message, Heartbeat):
                self._beat, self._silent_seconds, keepalive_at = message, 0.0, _KEEPALIVE_SECONDS
            elif message == WANTS_DATA and self._fetch:
                process.send(self._fetch())
            elif (stage := self._beat.stage) and self._silent_seconds > self._hang_timeout():
                process.dump_stacks(self._log)
                self._end()
                return Report(error=Hung(stage=stage, seconds=self._silent_seconds))
        return Report()

    def _hang_timeout(self) -> float:
        """The seconds without a heartbeat after which the trial counts as hung."""
        patience = self._settings.first_patience if self._beat.first else self._settings.patience
        return max(patience, self._beat.overdue_after)

    def _death_report(self, status: int) -> Report:
        # An exit before the first heartbeat is not the config's fault: torch may be missing.
        if status > 0 and self._beat == Heartbeat():
            last_line = self._log.last_line()
            return _infrastructure_error(
                ChildProcessError(f"no process for trials could be started: {last_line}")
            )
        return Report(error=ProcessDied(how=subprocesses.describe_exit(status)))

    def _end(self, grace: float = 0) -> int:
        assert self._process
        process, self._process, self._busy = self._process, None, False
        return process.end(self._log, grace)


def _infrastructure_error(error: OSError) -> Report:
    return Report(
        error=Raised(exception=type(error).__name__, message=str(error)), infrastructure=True
    )
