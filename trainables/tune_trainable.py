"""The Ray Tune Trainable around the training loop."""

import json
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray import tune

from qa_models.data.prepared import PreparedData
from trainables import checkpoints
from trainables.config import TrialConfig
from trainables.storage import Folder
from trainables.training import Training


class ReaderTrainable(tune.Trainable):
    """Starts or continues one trial. A Tune step is one piece of it, and ends in a checkpoint.

    Checkpoints go into the run's folder and not through Tune, whose own would be pickles. Jobs and
    reports travel as JSON text, which Tune does not copy and flatten key by key.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self._reports = _reports(json.loads(config["job"]))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        try:
            report = next(self._reports)
        except Exception as error:  # Tune would tell the driver that it failed, but not why
            report = {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
        done = "error" in report or report["progress"]["state"] != "running"
        return {"report": json.dumps(report), "done": done}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Tune keeps nothing; see the class's description."""


def _reports(job: dict[str, Any]) -> Iterator[dict[str, Any]]:
    config, data = TrialConfig.from_flat(job["config"]), PreparedData(Path(job["data"]))
    training = Training(config, data, job["rungs"], job["threads"], job["gpu"])
    for _ in checkpoints.in_pieces(training, Folder(Path(job["checkpoints"]))):
        yield training.report()
    yield training.report()  # reached only if the checkpoint was that of a completed trial
