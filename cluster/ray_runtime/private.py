"""Every use of Ray's private API. Check this file when upgrading Ray."""

import json
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from cluster.logs import log_level
from trainables.system.signals import deferred_signals

_OUT_OF_MEMORY = re.compile(r"running low on memory.*?ID: ([0-9a-f]+)", re.DOTALL)
_FAILED_START = "The worker was to start on node "
_RECENT_SECONDS = 60  # Ray keeps a failed launch on its list long after


def init_in(scratch: str, **options: Any) -> None:
    """`ray.init` on loopback, with Ray's logs and sockets in `scratch`."""
    import ray

    # Ray takes this from the environment when it is imported, which may have been long before.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    keep_working_folder_local()
    # Interrupted half-way, Ray would not know of all the processes that it has to stop.
    with deferred_signals(), without_monitors(), without_sigterm_handlers():
        ray.init(_temp_dir=scratch, **options)


def keep_working_folder_local() -> None:
    """Under `uv run`, `ray.init` would upload the whole working folder, with any secrets in it."""
    import ray

    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False


@contextmanager
def without_sigterm_handlers() -> Iterator[None]:
    """Keep `ray.init` from taking SIGTERM over, to exit with status 15 or abort with a trace."""
    from ray._private import ray_constants, utils

    flag = "RAY_DISABLE_FAILURE_SIGNAL_HANDLER"
    before = utils.set_sigterm_handler, getattr(ray_constants, flag, False)
    utils.set_sigterm_handler = lambda _handler: None
    setattr(ray_constants, flag, True)
    try:
        yield
    finally:
        utils.set_sigterm_handler = before[0]
        setattr(ray_constants, flag, before[1])


@contextmanager
def without_monitors() -> Iterator[None]:
    """Start Ray without its autoscaler, its log monitor and its dashboard's server.

    `ray.init` starts all three, even with `include_dashboard=False`. A cluster of fixed size whose
    logs are not forwarded needs none, and each is a Python process that imports Ray.
    """
    from ray._private.node import Node

    names = ("start_monitor", "start_log_monitor", "start_api_server")
    originals = {name: getattr(Node, name) for name in names}
    for name in names:
        setattr(Node, name, lambda *_, **__: None)
    try:
        yield
    finally:
        for name, original in originals.items():
            setattr(Node, name, original)


@contextmanager
def tune_tolerating_killed_workers() -> Iterator[None]:
    """Keep Tune from aborting the search when Ray kills a worker for lack of memory.

    Tune handles only `RayActorError` and `RayTaskError`. Any other `RayError` is passed to it as a
    `RayActorError` whose message begins with the original's class name, or is dropped where Tune
    only asks a new worker for its address.
    """
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayError, RayTaskError
    from ray.tune.experiment import Trial

    original, ask = RayActorManager._actor_task_failed, Trial._get_default_result_or_future

    def failed(manager: Any, tracked_actor_task: Any, exception: Exception) -> None:
        known = isinstance(exception, RayActorError | RayTaskError)
        if isinstance(exception, RayError) and not known:
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
        original(manager, tracked_actor_task, exception)

    def ask_if_alive(self: Any) -> Any:
        try:
            return ask(self)
        except RayError:
            self._default_result_or_future = None
            return None

    RayActorManager._actor_task_failed, Trial._get_default_result_or_future = failed, ask_if_alive
    try:
        yield
    finally:
        RayActorManager._actor_task_failed, Trial._get_default_result_or_future = original, ask


def node_out_of_memory(error: str) -> str | None:
    """The node's id, if a worker's error says that Ray's memory monitor killed it."""
    return found[1] if (found := _OUT_OF_MEMORY.search(error)) else None


@contextmanager
def tune_naming_nodes_of_failed_starts() -> Iterator[None]:
    """Add the node's id to the error of a worker that did not start.

    Ray gives an IP address at most, and not always the one under which it lists the node.
    """
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError
    from ray.util import placement_group_table

    original = RayActorManager._actor_start_failed

    def failed(manager: Any, tracked_actor: Any, exception: Exception) -> None:
        _, resources = manager._live_actors_to_ray_actors_resources[tracked_actor]
        node = placement_group_table(resources.placement_group)["bundles_to_node_id"].get(0, "")
        message = f"{exception}\n{_FAILED_START}{node}."
        original(manager, tracked_actor, RayActorError(error_msg=message))

    RayActorManager._actor_start_failed = failed
    try:
        yield
    finally:
        RayActorManager._actor_start_failed = original


def node_of_failed_start(error: str) -> str | None:
    return found[1] if (found := re.search(f"{_FAILED_START}([0-9a-f]+)", error)) else None


def stop_pending_trial(controller: Any, trial: Any) -> None:
    """Stop a pending Tune trial. `stop_trial` alone leaves it staged, with an actor kept for it."""
    inner = controller._tune_controller  # a scheduler is handed a wrapper
    if trial in inner._staged_trials:
        inner._unstage_trial_with_resources(trial)
    controller.stop_trial(trial)


def reset_token_cache() -> None:
    sys.modules["ray"]._raylet.AuthenticationTokenLoader.instance().reset_cache()


class AutoscalerState(NamedTuple):
    exists: bool
    is_launching: bool
    failure: str  # why it could not launch a node just now


def autoscaler_state() -> AutoscalerState:
    """What `ray status` shows. Version 1 of the autoscaler stores it, and version 2 serves it."""
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.experimental.internal_kv import _internal_kv_get

    stored = _internal_kv_get(ray._private.ray_constants.DEBUG_AUTOSCALING_STATUS)
    if report := json.loads(stored or "{}").get("autoscaler_report"):
        types = list(report["active_nodes"])
        launching = report["pending_nodes"] or report["pending_launches"]
        launches = report["node_availability_summary"]["node_availabilities"].values()
        failures = [
            (each["last_checked_timestamp"], each["unavailable_node_information"]["description"])
            for each in launches
            if each["unavailable_node_information"]
        ]
    else:
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        types = [node.ray_node_type_name for node in status.active_nodes + status.idle_nodes]
        launching = status.pending_nodes or status.pending_launches
        failures = [(launch.failed_ts_s, launch.details) for launch in status.failed_launches]
    # Ray makes up a type for each node that no autoscaler manages.
    exists = any(not re.fullmatch(r"node_[0-9a-f]{56}", name) for name in types)
    recent = [why for at, why in sorted(failures) if time.time() - at < _RECENT_SECONDS]
    failure = f"the autoscaler could not launch one ({recent[-1]})" if recent else ""
    return AutoscalerState(exists, bool(launching), failure)


def ray_up_ships_the_token() -> bool:
    """Whether `ray up` copies the token to the nodes. Older ones refuse a file with `auth_mode`."""
    schema = metadata.distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    return "auth_mode" in json.loads(Path(str(schema)).read_bytes())["properties"]


def cluster_version(jobs_client: Any) -> str:
    return jobs_client._do_request("GET", "/api/version").json()["ray_version"]


@contextmanager
def quiet_uploads() -> Iterator[None]:
    """The Jobs API's client logs each package that it sends."""
    with (
        log_level("ray.dashboard.modules.dashboard_sdk", logging.ERROR),
        log_level("ray._private.runtime_env.packaging", logging.ERROR),
    ):
        yield
