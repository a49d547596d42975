"""Everything that qatune uses of Ray which Ray does not promise to keep. Check it on an upgrade."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def init_in(scratch: str, **options: Any) -> None:
    """`ray.init` on loopback, with Ray's logs and sockets in `scratch`."""
    import ray

    # Ray takes this from the environment when it is imported, which may have been long before.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    ray.init(_temp_dir=scratch, **options)


@contextmanager
def tune_outliving_any_worker() -> Iterator[None]:
    """Tune gives up on a whole search when Ray kills a worker because its node is out of memory.

    It knows only two kinds of error, so the others are handed to it as a worker's death, whose
    message begins with the name of the error's class.
    """
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayError, RayTaskError

    original = RayActorManager._actor_task_failed

    def failed(manager: Any, tracked_actor_task: Any, exception: Exception) -> None:
        known = isinstance(exception, RayActorError | RayTaskError)
        if isinstance(exception, RayError) and not known:
            said = str(exception).partition("\n")[0]  # the rest lists the node's other programs
            exception = RayActorError(error_msg=f"{type(exception).__name__}: {said}")
        original(manager, tracked_actor_task, exception)

    RayActorManager._actor_task_failed = failed
    try:
        yield
    finally:
        RayActorManager._actor_task_failed = original


def reset_token_cache() -> None:
    sys.modules["ray"]._raylet.AuthenticationTokenLoader.instance().reset_cache()


def autoscaler_groups() -> list[tuple[dict[str, float], int]]:
    """For each kind of node that an autoscaler may add: its resources, and how many (-1: any)."""
    import ray

    config = ray._private.state.state.get_cluster_config()
    groups = config.node_group_configs if config else ()
    return [(dict(group.resources), group.max_count) for group in groups]


def cluster_version(jobs_client: Any) -> str:
    return jobs_client._do_request("GET", "/api/version").json()["ray_version"]


def quieten_uploads() -> None:
    """The Jobs API's client logs each package that it sends."""
    for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(name).setLevel(logging.ERROR)
