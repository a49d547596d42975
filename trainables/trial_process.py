"""The process in which trials train, one after another. `supervisor.py` starts and watches it.

It is sent a job, or None to go on with the last one, and answers with a report. Before the report
it may send beats, and ask for the prepared data.
"""

import ctypes
import faulthandler
import gc
import signal
import sys
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection
from typing import NamedTuple

from trainables import pulse
from trainables.reports import Report

DUMP_SIGNAL = signal.SIGUSR2  # makes it print its stacks, even while C code holds the GIL
WANTS_DATA = "wants data"
_PR_SET_PDEATHSIG = 1


class Unfit(NamedTuple):
    """The answer to a job that needs a new process, because of what earlier ones left behind."""

    why: str


def serve(connection: Connection, can_fetch: bool) -> None:
    _die_with_parent()
    faulthandler.enable()
    faulthandler.register(DUMP_SIGNAL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [DUMP_SIGNAL])
    gc.set_threshold(700, 10, 1000)  # full collections took a fifth of the time to import torch
    # Only now, since they import torch. That takes seconds, and the supervisor imports this file.
    from trainables.jobs import Job, reports
    from trainables.process import Wear

    def fetch() -> Mapping[str, bytes]:
        connection.send(WANTS_DATA)
        return connection.recv()

    wear = Wear()
    spell: Iterator[Report] = iter(())
    failed = False
    while True:
        if job := connection.recv():
            spell = iter(())  # lets go of the last training
            if why := wear.unfitness(failed):
                return connection.send(Unfit(why))
            pulse.listen(connection.send)
            spell = reports(Job.model_validate_json(job), fetch if can_fetch else None)
        report = next(spell)
        failed = report.error is not None
        connection.send(report)


def _die_with_parent() -> None:
    """On Linux. Elsewhere it ends with its next beat, when it finds that nobody listens."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
