"""Export a run's curves to TensorBoard."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from qatune.io.outputs import kinds


def write_tensorboard(record: RunRecord, folder: Path) -> None:
    """Write a folder for each trial. Steps are counted in examples, so batch sizes compare."""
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
