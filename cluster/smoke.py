"""`check --smoke`: a few steps of the largest configs on each kind of node."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from cluster.cluster_site import ClusterSite
from cluster.errors import SearchFailed
from cluster.largest import largest_configs
from cluster.plan import Plan
from cluster.sites import Site
from qa_models import devices
from trainables.smoke import try_out


@dataclass(frozen=True)
class Smoke:
    # For each kind of node and model: node, config, device, parameters, peak_memory_mb,
    # peak_gpu_mb, batch_parts, examples_per_second and trial_seconds.
    tries: list[dict[str, Any]]
    slots: int
    search_seconds: float | None  # if all trials were the slowest tried; None if nothing was


def smoke_test(plan: Plan, site: Site, slots: int) -> Smoke:
    jobs = [plan.job(config.flat(), site.data(plan)) for config in largest_configs(plan)]
    if isinstance(site, ClusterSite):
        kinds = {node.kind: node for node in site.nodes}
        found = [
            (f"{node.name}: {kind}", job, site.on_node(node, try_out, plan, job))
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
    return Smoke(tries, slots, slowest and _search_seconds(plan, slots, slowest))


def _search_seconds(plan: Plan, slots: int, trial_seconds: float) -> float:
    search = plan.spec.search
    kept = 1 / search.reduction if search.scheduler == "asha" else 1
    stretches = enumerate(pairwise([0, *plan.rungs]))
    share = sum(kept**n * (high - low) for n, (low, high) in stretches) / plan.rungs[-1]
    trials = min(search.trials or float("inf"), plan.spec.space.size())
    busy = trials * share * trial_seconds / min(slots, search.concurrency or slots)
    return max(trial_seconds, min(busy, search.time or busy))
