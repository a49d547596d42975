"""The Ray Tune Trainable around the training loop."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import ray
import torch
from ray import tune

from trainables.jobs import Fetch, Job, Report, reports
from trainables.process import release_gpu_memory


class ReaderTrainable(tune.Trainable):
    """Starts or continues one trial. A Tune step is one piece of it, and ends in a checkpoint.

    Checkpoints go into the run's folder and not through Tune, whose own would be pickles. Jobs and
    reports travel as JSON text, which Tune does not copy and flatten key by key.
    """

    def setup(self, config: dict[str, Any], data: Sequence[ray.ObjectRef] = ()) -> None:
        self._fetch = fetcher(data)
        self._reports: Iterator[Report] = iter(())
        self._spoilt = False
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if self._spoilt:
            return False
        self.cleanup()
        self._reports = reports(Job.model_validate_json(new_config["job"]), self._fetch)
        return True

    def step(self) -> dict[str, Any]:
        report = next(self._reports)
        # After some CUDA errors, nothing more works in the same process.
        self._spoilt = bool(report.error) and torch.cuda.is_initialized()
        node = ray.get_runtime_context().get_node_id()
        result: dict[str, Any] = {
            "report": report.model_dump_json(),
            "node": node,
            "done": report.last,
        }
        if progress := report.progress:  # for the user's Tune callbacks
            result |= {"step": progress.step, "examples": progress.examples}
            at_rung = [scores for scores in progress.evaluations if scores.step == progress.step]
            result |= at_rung[-1].scores() if at_rung else {}
        return result

    def cleanup(self) -> None:
        self._reports = iter(())
        release_gpu_memory()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Tune keeps nothing; see the class's description."""


def fetcher(data: Sequence[ray.ObjectRef]) -> Fetch | None:
    """The reference comes in a list, or Ray would fetch it whether the node needs it or not."""
    return partial(ray.get, data[0]) if data else None
