"""`check --smoke`: a few steps of the largest configs on each kind of node."""

from typing import Any

from cluster.backends import preflight
from cluster.backends.backend import Backend
from cluster.backends.budget_simulation import simulate_budget, slowest
from cluster.backends.ray_cluster import RayCluster
from cluster.errors import SearchFailed
from cluster.spec.extreme_configs import largest_configs
from cluster.spec.plan import Plan, Smoke
from qa_models import devices
from trainables.profiling.smoke import profile_config


def smoke_test(plan: Plan, backend: Backend, slots: int) -> Smoke:
    """Time the largest configs and estimate the search's duration. Call `backend.admit` first."""
    tries = profile_largest(plan, backend)
    seconds = simulate_budget(plan, slots, *slowest(tries)).seconds if tries else None
    return Smoke(tries, slots, seconds, backend.trial_resources.rows())


def profile_largest(plan: Plan, backend: Backend) -> list[dict[str, Any]]:
    """`Smoke.tries`."""
    configs, data = [config.flat() for config in largest_configs(plan)], backend.data(plan)
    if isinstance(backend, RayCluster):
        found = [
            (f"{node.name}: {kind}", kind, job, backend.on_node(node, profile_config, plan, job))
            for kind, node in {backend.kind_of(node): node for node in backend.nodes}.items()
            for job in (
                plan.job(config, data, backend.trial_resources.slot(kind)) for config in configs
            )
        ]
    else:
        kind = preflight.local_kind()
        jobs = [plan.job(config, data, backend.trial_resources.slot(kind)) for config in configs]
        try:
            found = [("this machine", kind, job, profile_config(job)) for job in jobs]
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            raise SearchFailed(f"the largest config does not fit: {error}") from error
    tries: list[dict[str, Any]] = []
    for node, kind, job, figures in found:
        slowdown, count = backend.trial_resources.slowdown(kind), plan.trainings_per_trial
        pace = figures["examples_per_second"] / slowdown
        validating = count * figures["validation_seconds"] * slowdown
        whole = count * plan.rungs[-1] / pace + len(plan.rungs) * validating
        timed = {"examples_per_second": pace, "validation_seconds": validating}
        tries.append(
            {"node": node, "config": job.config} | figures | timed | {"trial_seconds": whole}
        )
    return tries
