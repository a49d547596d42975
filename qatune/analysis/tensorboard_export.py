"""Exporting a run's curves for TensorBoard, and its trials for Optuna."""

import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from qatune.io.outputs import kinds
from qatune.io.outputs.targets import OutputFile, output_file
from search_spaces.space import Space

_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///(?:file:)?([^?]+)")


def write_tensorboard(record: RunRecord, folder: Path) -> None:
    """A folder for each trial. The step axis is in examples, so that batch sizes compare."""
    # Not `SummaryWriter`: it writes in a thread, where a full disk would go unnoticed.
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    for trial in record.trials:
        path = folder / f"trial-{trial.number:04d}" / kinds.EVENTS_FILE
        path.parent.mkdir()
        with closing(RecordWriter(str(path))) as writer:
            now = time.time()
            writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
            for tag, value, examples in _scalars(record, trial):
                event = Event(wall_time=now, step=examples, summary=scalar(tag, value))
                writer.write(event.SerializeToString())


def _scalars(record: RunRecord, trial: Trial) -> Iterator[tuple[str, float, int]]:
    for point in record.history(trial):
        for name, value in point.model_dump(exclude={"step"}).items():
            yield f"train/{name}", value, point.step * trial.config["train.batch_size"]
    for scores in trial.evaluations:
        for name, value in scores.scores().items():
            yield f"validation/{name}", value, scores.examples


def optuna_storage(
    storage: str | Path, inputs: Iterable[object], overwrite: bool
) -> OutputFile | str:
    """An SQLite file that may be written, or the URL of a database server."""
    if url := _SQLITE_URL.match(str(storage)):
        storage = url[1]
    elif "://" in str(storage):
        return str(storage)
    return output_file(storage, kinds.OPTUNA_STORAGE, inputs, overwrite)


def write_study(record: RunRecord, space: Space, storage: OutputFile | str) -> str:
    """Add the run to an Optuna storage, which is made if need be. Returns the study's name."""
    from cluster.search.studies import export_study

    if isinstance(storage, str):
        return export_study(record, space, storage)
    if not storage.is_stream and storage.kind.recognises(storage.path.absolute()):
        return export_study(record, space, storage.path)
    with tempfile.TemporaryDirectory() as scratch:
        name = export_study(record, space, Path(scratch, "study.db"))
        storage.write(Path(scratch, "study.db").read_bytes())
    return name
