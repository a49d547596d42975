"""The process in which trials train, one after another. `supervisor.py` starts and watches it.

It is first told whether it may ask for the prepared data. Then it is sent a job, or None to go on
with the last one, and answers with a report. Before the report it may send beats, and ask for data.
"""

import faulthandler
import signal
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection
from typing import NamedTuple

from trainables.state.reports import Report
from trainables.system import heartbeat

DUMP_SIGNAL = signal.SIGUSR2  # makes it print its stacks, even while C code holds the GIL
WANTS_DATA = "wants data"


class NeedsRestart(NamedTuple):
    """The reply to a job that needs a new process, because of what earlier trials left behind."""

    reason: str


def serve(connection: Connection) -> None:
    """The process's main loop."""
    can_fetch = connection.recv()
    faulthandler.enable()
    faulthandler.register(DUMP_SIGNAL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [DUMP_SIGNAL])
    # Only now, since they import torch. That takes seconds, and the supervisor imports this file.
    from trainables.system.process import LeakMonitor, reset_peak_memory
    from trainables.worker.jobs import Job, reports

    def fetch() -> Mapping[str, bytes]:
        connection.send(WANTS_DATA)
        return connection.recv()

    leaks = LeakMonitor()
    attempt: Iterator[Report] = iter(())
    failed = False
    while True:
        if job := connection.recv():
            attempt = iter(())  # lets go of the last training
            if reason := leaks.restart_reason(failed):
                return connection.send(NeedsRestart(reason))
            reset_peak_memory()
            heartbeat.listen(connection.send)
            attempt = reports(Job.model_validate_json(job), fetch if can_fetch else None)
        report = next(attempt)
        failed = report.error is not None
        connection.send(report)
