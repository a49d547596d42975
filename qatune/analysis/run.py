"""A run, opened for reading."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.status import open_as_it_stands, statuses
from qa_models.errors import InputError
from qatune.analysis import audit, querying
from qatune.analysis.audit import Finding
from qatune.analysis.evidence import Evidence
from qatune.analysis.querying import Query
from qatune.analysis.suggesting import next_spec
from qatune.analysis.table import Row
from qatune.analysis.views import trial_row
from search_spaces.loading import dump
from trainables.progress import Point
from trainables.storage import LocalFolder, Location

if TYPE_CHECKING:
    import pandas

_REST = 4  # times as long as a report took, so that following leaves the processor to the search


class Run:
    """A snapshot. Load a run that is still going again to see more."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record

    def __repr__(self) -> str:
        return f"<Run {self.folder}: {len(self.record.trials)} trials>"

    def _repr_html_(self) -> str:
        return self.table(top=10).iloc[:, :9].to_html(index=False)

    @property
    def folder(self) -> Location:
        """A `Path`, or an s3:// address."""
        return self.record.folder.location

    @property
    def trials(self) -> list[Trial]:
        """Best first: by the rung reached, then by the score at that rung."""
        return self.record.info.ranked(self.record.trials)

    @property
    def winner(self) -> Trial | None:
        """The best fully trained trial."""
        return self.record.winner()

    def history(self, trial: Trial) -> list[Point]:
        return self.record.history(trial)

    def rows(self) -> list[Row]:
        """A row for each trial, best first. Scores are from its last rung, at `rung` examples."""
        return list(map(trial_row, self.trials))

    def table(self, view: str | None = None, **options: Any) -> "pandas.DataFrame":
        """As the `table` command, with `by`, `at_best`, `rung`, `where`, `sort` and `top`."""
        return querying.table([self.record], Query(view, **options)).frame()

    def findings(self) -> list[Finding]:
        """The search's audit of itself."""
        return audit.findings(self._evidence())

    def next_spec(self) -> dict[str, Any]:
        """The spec to search next. `qatune.search` takes it as it is."""
        return next_spec(self._evidence(), str(self.folder))

    def write_next_spec(self, out: str | Path | None = None) -> Location:
        """By default to `RUN/next.yaml`."""
        header = "# Suggested by `qatune audit`. It builds on the trials of search.start_from.\n"
        return self._write("next.yaml", out, header + dump(self.next_spec()))

    def report(self, out: str | Path | None = None) -> Location:
        """Write the HTML report, by default to `RUN/report.html`."""
        return self._write_report(out, None)

    def follow_report(self, out: str | Path | None = None, every: float = 30) -> Iterator[Location]:
        """Write the report every so many seconds until the search ends, yielding its place each
        time. A browser that has the page open loads it again by itself."""
        if not 1 <= every < math.inf:
            raise InputError(f"--every {every:g}: must be at least 1 second.")
        watched, run = statuses(self.folder), self
        try:
            while next(watched).active:
                began = time.monotonic()
                run = load_run(self.folder)
                written = run._write_report(out, every)
                took = time.monotonic() - began
                yield written
                time.sleep(max(every - took, _REST * took))
        except (KeyboardInterrupt, GeneratorExit):
            run.report(out)  # so that the page does not claim to be following
            raise
        yield load_run(self.folder).report(out)

    def to_optuna(self, storage: str | Path) -> str:
        """Add the run to a database URL or an SQLite file as a new study. Returns its name."""
        from cluster.search.studies import export_study

        url = storage if "://" in str(storage) else f"sqlite:///{Path(storage).expanduser()}"
        return export_study(self.record, self._evidence().space, str(url))

    def to_tensorboard(self, folder: str | Path) -> None:
        """Write every trial's curves into a new folder."""
        from qatune.analysis.exporting import write_tensorboard

        write_tensorboard(self.record, Path(folder).expanduser())

    def _evidence(self) -> Evidence:
        return Evidence(self.record.info, self.trials)

    def _write_report(self, out: str | Path | None, reload_seconds: float | None) -> Location:
        from qatune.analysis.report.page import report_html

        return self._write("report.html", out, report_html(self.record, reload_seconds))

    def _write(self, name: str, out: str | Path | None, text: str) -> Location:
        folder = self.record.folder
        if out is not None:
            path = Path(out).expanduser().absolute()
            folder, name = LocalFolder(path.parent), path.name
        try:
            folder.write(name, text.encode())
        except OSError as error:
            raise InputError(
                f"{folder / name}: cannot be written ({error.strerror}). Choose another --out."
            ) from None
        return (folder / name).location


def load_run(folder: Location) -> Run:
    """Open a run, whether it is finished, interrupted or still going."""
    return Run(open_as_it_stands(folder))


def compare(
    runs: Sequence[Run | Location], view: str | None = None, **options: Any
) -> "pandas.DataFrame":
    """A row for each run's winner or, with a view or `by`, their tables one after another."""
    records = [(run if isinstance(run, Run) else load_run(run)).record for run in runs]
    return querying.table(records, Query(view, **options)).frame()
