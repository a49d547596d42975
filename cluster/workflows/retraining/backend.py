"""Choose where a round of retraining runs."""

from importlib.util import find_spec

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.backends.in_process import InProcess
from cluster.backends.ray_cluster import ray_backend
from cluster.run.record import RunRecord
from cluster.workflows.retraining.cache import finished_in_search
from cluster.workflows.retraining.candidates import Candidate

_RAY_STARTUP_SECONDS = 30  # about what it takes to start Ray and its workers


def choose_backend(address: str | None, run: RunRecord, candidates: list[Candidate]) -> Backend:
    """Without an address, Ray is used only if trainings can run in parallel."""
    if address:
        return ray_backend(address)
    spec, have = candidates[0].spec, preflight.this_machine()
    is_for_leader = [
        each.trial is not None
        for each in candidates
        for training in each.trainings
        if spec.data.train_on_validation or not finished_in_search(run, training)
    ]
    # The default config alone justifies Ray only if it is long, and takes no GPU from the winner.
    is_long = max(trial.seconds for trial in run.trials) > _RAY_STARTUP_SECONDS
    count = len(is_for_leader) if is_long and not have["gpus"] else sum(is_for_leader)
    several = min(count, run.info.spec["search"]["concurrency"] or count) > 1
    may_share = (
        spec.resources.measures_gpus and have["gpus"] and have["cpus"] >= 2 * spec.resources.cpus
    )
    if several and (may_share or preflight.local_slots(spec) > 1) and find_spec("ray"):
        return ray_backend(None)
    return InProcess()
