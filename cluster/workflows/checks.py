"""The `check` command: on this machine, connected to a cluster, or as a job on one."""

import json
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cluster.backends import preflight
from cluster.backends.budget_simulation import describe_budget
from cluster.backends.in_process import InProcess
from cluster.backends.ray_cluster import ray_backend
from cluster.backends.smoke import smoke_test
from cluster.backends.trial_resources import TrialResources
from cluster.errors import SearchFailed
from cluster.launch.bundle import write_bundle
from cluster.logs import notes_to
from cluster.ray_runtime import jobs_api
from cluster.ray_runtime.connection import is_jobs_address
from cluster.spec.plan import Plan, Smoke, make_plan
from cluster.spec.spec import Spec, load_spec
from cluster.workflows.model_costs import measure_costs
from cluster.workflows.searches import refuse_trained_validation
from qa_models.errors import InputError
from search_spaces.errors import SpecError

_RESULT = "qatune check: "  # begins the line of a job's output that holds its result


def check(spec: Spec, address: str | None, smoke: bool) -> Plan:
    if spec.space.size() > 1:  # a spec of one config may be meant for `train`
        refuse_trained_validation(spec)
    if address and is_jobs_address(address):
        return _check_in_job(spec, address, smoke)
    notes = [] if address else list(map(str, preflight.shortfalls(spec)))
    backend = ray_backend(address) if address not in (None, "local") else InProcess()
    with notes_to(notes.append, exclusive=True), backend:
        backend.inspect(spec, None)
        plan = make_plan(spec)
        if smoke and isinstance(backend, InProcess):  # the slots that a local search would get
            slots = max(1, backend.trial_resources.slots_here(plan))
        elif smoke:
            backend.admit(plan, None)
            slots = backend.slots
        else:
            slots = backend.slots if address else _local_slots(plan, backend.trial_resources)
        if smoke or not (address or notes):  # what is measured here must hold for the search
            measure_costs(plan, backend)
        tried = smoke_test(plan, backend, slots) if smoke else None
    # These are shown with the smoke test's figures, so they are not repeated as notes.
    shown = [row["reason"] for row in backend.trial_resources.rows()]
    notes = [note for note in notes if not note.endswith(tuple(shown))]
    return replace(
        plan, notes=plan.notes + notes, smoke=tried, outlook=describe_budget(plan, slots, tried)
    )


def _local_slots(plan: Plan, trial_resources: TrialResources) -> int:
    trial_resources.count_memory(plan)
    return max(1, trial_resources.local_slots())


def _check_in_job(spec: Spec, address: str, smoke: bool) -> Plan:
    jobs_api.check_cluster(address)
    plan = make_plan(spec)
    with tempfile.TemporaryDirectory() as scratch:
        write_bundle(spec, Path(scratch))
        line = [__name__, "smoke"] if smoke else [__name__]
        output = jobs_api.run_and_wait(address, line, Path(scratch), spec.readers)
    results = [each for each in output.splitlines() if each.startswith(_RESULT)]
    if not results:
        raise SearchFailed(f"{address}: the check failed on the head:\n{output[-2000:]}")
    result = json.loads(results[-1].removeprefix(_RESULT))
    if "error" in result:
        raise (SearchFailed if result["failed"] else InputError)(result["error"])
    tried = result["smoke"] and Smoke(**result["smoke"])
    return replace(plan, notes=plan.notes + result["notes"], smoke=tried, outlook=result["outlook"])


def _job_main(smoke: bool) -> None:
    """The job's entry point. Its working directory holds the bundle."""
    try:
        spec = load_spec("spec.yaml")
        plan = check(spec, "auto", smoke)
        result: dict[str, Any] = {
            "notes": plan.notes[len(make_plan(spec).notes) :],  # those about the cluster
            "smoke": plan.smoke and asdict(plan.smoke),
            "outlook": plan.outlook,
        }
    except (InputError, SpecError, SearchFailed) as error:
        result = {"error": str(error), "failed": isinstance(error, SearchFailed)}
    print(f"\n{_RESULT}{json.dumps(result)}", flush=True)


if __name__ == "__main__":
    _job_main("smoke" in sys.argv)
