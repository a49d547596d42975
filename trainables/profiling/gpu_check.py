"""Check that a node can train on its GPU, and say how to fix it if not."""

import threading
from concurrent.futures import Future
from typing import Any

from qa_models.cuda_faults import collective_fault, cuda_fault, known_fault
from trainables.system.secrets import redacted
from trainables.worker.jobs import Fetch, Job


def gpu_fault(job: Job, fetch: Fetch | None, configs: list[dict[str, Any]]) -> str:
    """Take a training step with each config. Returns what is wrong with the node, if anything."""
    if fault := cuda_fault():
        return f"{redacted(fault)}, or pass --set resources.gpus=0"
    for config in configs:
        trial = job.model_copy(update={"config": config, "rungs": []})
        alone = trial.model_copy(update={"processes": 1, "gpus": min(job.gpus, 1)})
        # A hang or an unknown error is the config's fault, and its trials will report it.
        if error := _step_error(alone, fetch, job.patience):
            if fault := known_fault(error):
                return redacted(fault)
        elif job.gpus > 1:
            uncompiled = trial.model_copy(update={"config": config | {"train.compile": False}})
            error = _step_error(uncompiled, fetch, job.first_patience)
            if error and (isinstance(error, TimeoutError) or "nccl" in str(error).lower()):
                return redacted(collective_fault(job.processes, error))
    return ""


def _step_error(job: Job, fetch: Fetch | None, seconds: float) -> BaseException | None:
    step: Future[None] = Future()

    def take() -> None:
        try:
            job.build_trainer(fetch).advance(0)
            step.set_result(None)
        except Exception as error:
            step.set_exception(error)

    threading.Thread(target=take, daemon=True).start()  # an executor would wait for one that hangs
    try:
        return step.exception(seconds)
    except TimeoutError:
        return TimeoutError(f"no step within {seconds:.0f} seconds")
