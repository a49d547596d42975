"""The Ray Tune Trainable around the training loop."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import ray
from ray import tune

from trainables.worker.supervisor import Supervisor


class ReaderTrainable(tune.Trainable):
    """Starts or continues one trial. A Tune step is one interval, and ends in a checkpoint.

    Checkpoints go into the run's folder and not through Tune, whose own would be pickles. Jobs and
    reports travel as JSON text, which Tune does not copy and flatten key by key.
    """

    def setup(self, config: dict[str, Any], data: Sequence[ray.ObjectRef] = ()) -> None:
        self._supervisor = Supervisor(fetcher(data))
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """Never False: Tune would drop the new trial, and tell neither searcher nor scheduler."""
        self._supervisor.begin(new_config["job"])
        self._reached = {"step": 0, "examples": 0}
        return True

    def step(self) -> dict[str, Any]:
        report = self._supervisor.report()
        node = ray.get_runtime_context().get_node_id()
        result: dict[str, Any] = {
            "report": report.model_dump_json(),
            "node": node,
            "memory_mb": self._supervisor.memory_mb,
            "done": report.last,
        }
        if progress := report.progress:  # for the user's Tune callbacks
            self._reached = {"step": progress.step, "examples": progress.examples}
            at_rung = [scores for scores in progress.evaluations if scores.step == progress.step]
            result |= at_rung[-1].scores() if at_rung else {}
        return result | self._reached

    def cleanup(self) -> None:
        self._supervisor.close()

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        """Tune keeps nothing; see the class's description."""


def fetcher(data: Sequence[ray.ObjectRef]) -> Callable[[], Mapping[str, bytes]] | None:
    """A function that gets the prepared data from Ray's object store, if it is there.

    The reference comes in a list, or Ray would fetch it whether the node needs it or not.
    """
    return partial(ray.get, data[0]) if data else None
