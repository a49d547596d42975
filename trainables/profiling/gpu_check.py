"""Check that a node can train on its GPU, and say how to fix it if not."""

import threading
from typing import Any

from qa_models.cuda_faults import cuda_fault, known_fault
from trainables.system.secrets import redacted
from trainables.worker.jobs import Fetch, Job


def gpu_fault(job: Job, fetch: Fetch | None, configs: list[dict[str, Any]]) -> str:
    """Take a training step with each config. Returns what is wrong with the node, if anything."""
    if fault := cuda_fault():
        return f"{redacted(fault)}, or pass --set resources.gpus=0"
    faults: list[str] = []

    def take_steps() -> None:
        for config in configs:
            try:
                trial = job.model_copy(update={"config": config, "rungs": []})
                trial.build_trainer(fetch).advance(0)
            except Exception as error:
                faults.append(redacted(known_fault(error)))

    # A hang or an unknown error is the config's fault, not the node's. Its trials will report it.
    steps = threading.Thread(target=take_steps, daemon=True)
    steps.start()
    steps.join(job.patience)
    return next(filter(None, faults), "")
