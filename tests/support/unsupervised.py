"""Training and searching in the test's own process."""

import io
from contextlib import contextmanager, redirect_stdout, suppress

import pytest

from cluster.backends.in_process import InProcess
from trainables.storage import open_folder
from trainables.worker.jobs import Job, reports
from trainables.worker.logs import Log


class Unsupervised:
    """A stand-in for the supervisor."""

    def begin(self, job):
        job = Job.model_validate_json(job)
        self._reports, self._log = reports(job), Log(open_folder(job.folder), job.attempt)

    def report(self):
        with redirect_stdout(io.StringIO()) as printed:
            report = next(self._reports)
        self._log.write(printed.getvalue().encode())
        with suppress(OSError):
            self._log.save()
        return report

    def close(self):
        pass


@contextmanager
def trials_in_this_process():
    """`search`, `resume` and `retrain` start neither Ray nor any other process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cluster.backends.in_process.Supervisor", Unsupervised)
        patch.setattr("cluster.backends.preflight.local_slots", lambda spec: 1)
        patch.setattr("qatune.api.search.ray_backend", lambda *_: InProcess())
        yield
