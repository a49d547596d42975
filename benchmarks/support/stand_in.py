"""A Trainable that sleeps instead of training, to simulate a large cluster on one machine."""

import json
import math
import sys
import time
from typing import Any

import ray
from ray import tune

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # nodes do not have this file
STEPS = 9  # in a whole trial

SPEC = {
    "name": "stand-in",
    "data": {"train": "synthetic:train:200"},
    "model": {"name": "qanet", "heads": {"choice": [1, 2, 4]}, "blocks": {"int": [1, 4]}},
    "train": {"steps": STEPS, "batch_size": 1, "lr": {"log": [1e-5, 1e-1]}},
}


def stand_in(step_seconds: float) -> type:
    class StandIn(tune.Trainable):
        """Its checkpoint is the step in the trial's own record. It imports no torch."""

        def setup(self, config: dict[str, Any], data: Any = None) -> None:
            self.reset_config(config)

        def reset_config(self, config: dict[str, Any]) -> bool:
            self.job = json.loads(config["job"])
            with open(f"{self.job['folder']}/trial.json") as record:  # noqa: PTH123
                self.progress = json.load(record)
            return True

        def step(self) -> dict[str, Any]:
            began = time.monotonic()
            time.sleep(step_seconds)
            progress, step = self.progress, self.progress["step"] + 1
            seconds = progress["seconds"] + time.monotonic() - began
            progress |= {"step": step, "examples": step, "seconds": seconds}
            progress["state"] = "completed" if step == STEPS else "running"
            if step in self.job["rungs"]:
                loss = abs(math.log10(self.job["config"]["train.lr"]) + 3) + 1 / step
                scores = {"loss": loss, "f1": 80 - 10 * loss, "em": 70 - 10 * loss}
                progress["evaluations"].append(
                    {"examples": step, "step": step, "seconds": seconds, **scores}
                )
            node = ray.get_runtime_context().get_node_id()
            return {
                "report": json.dumps({"progress": progress}),
                "node": node,
                "done": step == STEPS,
            }

        def save_checkpoint(self, checkpoint_dir: str) -> None:
            pass

    return StandIn
