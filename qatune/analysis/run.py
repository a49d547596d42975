"""The public `Run` class, with `load_run` and `compare`."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.status import open_for_reading, statuses
from qa_models.errors import InputError
from qatune.analysis import optuna_export, tensorboard_export
from qatune.analysis.audit import findings
from qatune.analysis.audit.findings import Finding
from qatune.analysis.audit.next_spec import next_spec
from qatune.analysis.audit.verdict import Verdict, verdict
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.table import Row
from qatune.analysis.tables import queries
from qatune.analysis.tables.queries import Query
from qatune.analysis.tables.views import trial_row
from qatune.io.outputs import kinds
from qatune.io.outputs.inputs import run_inputs
from qatune.io.outputs.kinds import Kind
from qatune.io.outputs.targets import (
    OutputFile,
    is_free_in_run,
    other_kind_error,
    output_file,
    output_folder,
    write_in_run,
)
from search_spaces.yaml_io import dump
from trainables.state.progress import Point
from trainables.storage import LocalFolder, Location

if TYPE_CHECKING:
    import pandas

_MIN_PAUSE_FACTOR = 4  # pause this many times a report's duration, to leave the CPU to the search


class Run:
    """A read-only snapshot of a run. Load a run that is still going again to see more."""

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
        """A trial's training curve: loss, norms and learning rate by step."""
        return self.record.history(trial)

    def rows(self) -> list[Row]:
        """A row for each trial, best first. Scores are from its last rung, at `rung` examples."""
        return [trial_row(trial) | {"rule": self.record.info.rule} for trial in self.trials]

    def table(self, view: str | None = None, **options: Any) -> "pandas.DataFrame":
        """As the `table` command, with `by`, `at_best`, `rung`, `where`, `sort` and `top`."""
        return queries.table([self.record], Query(view, **options)).frame()

    def verdict(self, model: tuple[Location, dict[str, Any]] | None = None) -> Verdict:
        """What the run gave, whether that was worth it, and what to do next.

        It is about `RUN/best` if there is one, or the `model` with this folder and result.json.
        """
        return verdict(self.record, self._evidence, model)

    def findings(self) -> list[Finding]:
        """The audit's conclusions about the search."""
        return findings.findings(self._evidence)

    def next_spec(self) -> dict[str, Any]:
        """The spec to search next. `qatune.search` takes it as it is."""
        return next_spec(self._evidence, str(self.folder))

    def write_next_spec(
        self, out: str | Path | None = None, *, overwrite: bool = False
    ) -> Location:
        """Write `next_spec()` as YAML, and return its location.

        By default to `RUN/next.yaml` or, if that has been edited, `next-2.yaml` and so on.
        """
        target = self._output(out, kinds.NEXT_SPEC, overwrite)
        content = kinds.next_spec_file(dump(self.next_spec()))
        if target:
            return _write(target, content)
        names = (f"next-{n}.yaml" if n > 1 else "next.yaml" for n in count(1))
        folder = self.record.folder
        name = next(n for n in names if overwrite or is_free_in_run(folder, n, kinds.NEXT_SPEC))
        return write_in_run(folder, name, content)

    def report(self, out: str | Path | None = None, *, overwrite: bool = False) -> Location:
        """Write the HTML report, by default to `RUN/report.html`.

        That of a read-only run goes to `NAME-report.html` in the working folder.
        """
        return self._write_report(out, None, overwrite)

    def follow_report(
        self, out: str | Path | None = None, every: float = 30, *, overwrite: bool = False
    ) -> Iterator[Location]:
        """Rewrite the report every `every` seconds until the search ends, yielding its location.

        A browser that has the page open reloads it by itself.
        """
        if not 1 <= every < math.inf:
            raise InputError(f"--every {every:g}: must be at least 1 second.")
        watched, run = statuses(self.folder), self
        try:
            while next(watched).active:
                began = time.monotonic()
                run = load_run(self.folder)
                written = run._write_report(out, every, overwrite)
                took = time.monotonic() - began
                yield written
                time.sleep(max(every - took, _MIN_PAUSE_FACTOR * took))
        except (KeyboardInterrupt, GeneratorExit):
            run.report(out, overwrite=overwrite)  # so that the page does not claim to be following
            raise
        yield load_run(self.folder).report(out, overwrite=overwrite)

    def to_optuna(self, storage: str | Path, *, overwrite: bool = False) -> str:
        """Add the run to a database URL or an SQLite file as a new study. Returns its name."""
        target = optuna_export.optuna_storage(storage, run_inputs(self.record), overwrite)
        return optuna_export.write_study(self.record, self._evidence.space, target)

    def to_tensorboard(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write every trial's curves into a folder, in place of any that an earlier call wrote."""
        target = output_folder(folder, kinds.CURVES, run_inputs(self.record), overwrite)
        with target.writing() as draft:
            tensorboard_export.write_tensorboard(self.record, draft)

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.record.info, self.trials)

    def _output(self, out: str | Path | None, kind: Kind, overwrite: bool) -> OutputFile | None:
        return None if out is None else output_file(out, kind, run_inputs(self.record), overwrite)

    def _write_report(
        self, out: str | Path | None, reload_seconds: float | None, overwrite: bool
    ) -> Location:
        from qatune.analysis.report.page import report_html

        folder = self.record.folder
        if out is None and isinstance(folder, LocalFolder) and not os.access(folder.path, os.W_OK):
            out = f"{folder.path.resolve().name}-report.html"
        target = self._output(out, kinds.REPORT, overwrite)
        if not (target or overwrite or is_free_in_run(folder, "report.html", kinds.REPORT)):
            raise other_kind_error(folder / "report.html", kinds.REPORT)
        content = report_html(self.record, reload_seconds).encode()
        return _write(target, content) if target else write_in_run(folder, "report.html", content)


def _write(target: OutputFile, content: bytes) -> Path:
    target.write(content)
    return target.path.absolute()


def load_run(folder: Location) -> Run:
    """Open a run, whether it is finished, interrupted or still going."""
    return Run(open_for_reading(folder))


def compare(
    runs: Sequence[Run | Location], view: str | None = None, **options: Any
) -> "pandas.DataFrame":
    """Compare several runs in one table.

    A row for each run's winner or, with a view or `by`, their tables one after another.
    """
    records = [(run if isinstance(run, Run) else load_run(run)).record for run in runs]
    return queries.table(records, Query(view, **options)).frame()
