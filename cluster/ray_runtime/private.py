"""Everything that qatune uses of Ray which Ray does not promise to keep. Check it on an upgrade."""

import logging
import sys
from typing import Any


def init_in(scratch: str, **options: Any) -> None:
    """`ray.init` on loopback, with Ray's logs and sockets in `scratch`."""
    import ray

    # Ray takes this from the environment when it is imported, which may have been long before.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    ray.init(_temp_dir=scratch, **options)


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
