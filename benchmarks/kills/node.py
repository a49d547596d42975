"""One Ray node, until its raylet dies or it gets SIGTERM: `python -m ... IP HEAD_IP PORT FOLDER`.

`ray start` refuses to join a head while Ray's look-up of its own address is switched off.
"""

import signal
import sys
import time

from ray._private.node import Node
from ray._private.parameter import RayParams

from cluster.ray_runtime.private import without_monitors


def main(ip: str, head_ip: str, port: str, folder: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    is_head = ip == head_ip
    place = {"gcs_server_port": int(port)} if is_head else {"gcs_address": f"{head_ip}:{port}"}
    settings = RayParams(
        node_ip_address=ip,
        temp_dir=folder,
        num_cpus=1,
        num_gpus=0,
        object_store_memory=150 * 2**20,
        include_dashboard=False,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
        **place,
    )
    with without_monitors():
        node = Node(settings, head=is_head, shutdown_at_exit=True, spawn_reaper=False)
    print("ready", flush=True)
    while "raylet" in dict(node.live_processes()):
        time.sleep(0.5)


if __name__ == "__main__":
    main(*sys.argv[1:])
