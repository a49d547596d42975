"""A run's curves for TensorBoard."""

from pathlib import Path

from cluster.run.record import RunRecord
from qa_models.errors import InputError


def write_tensorboard(record: RunRecord, folder: Path) -> None:
    """A folder for each trial. The step axis is in examples, so that batch sizes compare."""
    from tensorboardX import SummaryWriter

    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise InputError(f"{folder}: exists and is not an empty folder.")
    for trial in record.trials:
        with SummaryWriter(str(folder / f"trial-{trial.number:04d}")) as writer:
            for point in record.history(trial):
                examples = point.step * trial.config["train.batch_size"]
                for name, value in point.model_dump(exclude={"step"}).items():
                    writer.add_scalar(f"train/{name}", value, examples)
            for scores in trial.evaluations:
                for name, value in scores.scores().items():
                    writer.add_scalar(f"validation/{name}", value, scores.examples)
