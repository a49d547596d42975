"""`check --smoke`: a few steps of the largest configs on each kind of node."""

from cluster.backends.backend import Backend
from cluster.backends.ray_cluster import RayCluster
from cluster.backends.rehearsal import rehearse
from cluster.errors import SearchFailed
from cluster.spec.largest import largest_configs
from cluster.spec.plan import Plan, Smoke
from qa_models import devices
from trainables.smoke import try_out


def smoke_test(plan: Plan, backend: Backend, slots: int) -> Smoke:
    jobs = [plan.job(config.flat(), backend.data(plan)) for config in largest_configs(plan)]
    if isinstance(backend, RayCluster):
        kinds = {node.kind: node for node in backend.nodes}
        found = [
            (f"{node.name}: {kind}", job, backend.on_node(node, try_out, plan, job))
            for kind, node in kinds.items()
            for job in jobs
        ]
    else:
        try:
            found = [("this machine", job, try_out(job)) for job in jobs]
        except (RuntimeError, MemoryError) as error:
            if not devices.is_out_of_memory(error):
                raise
            raise SearchFailed(f"the largest config does not fit: {error}") from error
    tries = [
        {"node": node, "config": job.config, **figures}
        | {"trial_seconds": plan.rungs[-1] / figures["examples_per_second"]}
        for node, job, figures in found
    ]
    slowest = max((each["trial_seconds"] for each in tries), default=None)
    return Smoke(tries, slots, slowest and rehearse(plan, slots, slowest).seconds)
