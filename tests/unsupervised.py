"""A stand-in for the supervisor that trains in the test's own process."""

import io
from contextlib import redirect_stdout, suppress

from trainables.jobs import Job, reports
from trainables.logs import Log
from trainables.storage import open_folder


class Unsupervised:
    def begin(self, job):
        job = Job.model_validate_json(job)
        self._reports, self._log = reports(job), Log(open_folder(job.folder), job.spell)

    def report(self):
        with redirect_stdout(io.StringIO()) as printed:
            report = next(self._reports)
        self._log.write(printed.getvalue().encode())
        with suppress(OSError):
            self._log.save()
        return report

    def close(self):
        pass
