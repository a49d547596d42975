"""A real Ray cluster of several nodes on this machine, in a process of its own.

Each node has its own address, scratch folder and cache, as if it were another machine.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

# Workers that are started ahead lack qatune's runtime environment, so they would never be used.
LIGHT_NODE = {
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",
}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class RayCluster:
    def __init__(self, folder, jobs_api):
        self.folder, self._count = folder, 0
        self.token = secrets.token_hex(32)
        (folder / "token").write_text(self.token)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        # For the commands that use the cluster. With HOME, they keep Ray from looking outside.
        self.variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        (folder / "ray").mkdir()
        own = {
            "HOME": str(folder),
            "RAY_TMPDIR": str(folder),
            "PATH": path,
            "RAY_health_check_period_ms": "1000",  # a lost node is noticed sooner
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | self.variables | LIGHT_NODE | own,
        )
        port = free_port()
        self.jobs_address = f"http://127.0.0.1:{port}"
        head = {"include_dashboard": jobs_api, "no_monitor": True, "include_log_monitor": False}
        self.address = self._add(0, 0, {}, dashboard_port=port, **head)

    def add_node(self, cpus=1, gpus=0, **variables):
        """Returns the node's IP address."""
        self._add(cpus, gpus, variables)
        return f"127.0.0.{self._count}"

    def remove_node(self, ip, gracefully=True):
        self._ask({"remove": ip, "gracefully": gracefully})

    def cache(self, ip):
        return self.folder / f"cache-{ip}"

    def close(self):
        self._process.communicate(timeout=120)

    def _add(self, cpus, gpus, variables, **options):
        self._count += 1
        ip = f"127.0.0.{self._count}"
        options |= {"num_cpus": cpus, "num_gpus": gpus, "node_ip_address": ip}
        options |= {
            "temp_dir": str(self.folder / str(self._count)),
            "dashboard_agent_listen_port": 0,
        }
        return self._ask({"add": options, "env": {"QATUNE_CACHE": str(self.cache(ip))} | variables})

    def _ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@contextmanager
def ray_cluster(jobs_api=False):
    """A head that holds no trial. Add nodes to it."""
    with tempfile.TemporaryDirectory(prefix="rc", dir="/tmp", ignore_cleanup_errors=True) as folder:
        cluster = RayCluster(Path(folder), jobs_api)
        try:
            yield cluster
        finally:
            cluster.close()


def _serve_only_the_jobs_api():
    """Ray's dashboard would start a process for each of its modules. Jobs need only two."""
    from ray._private import node, services

    start_process, start_server = services.start_ray_process, node.Node.start_api_server

    def start_ray_process(command, process_type, *arguments, **options):
        only_jobs = ["--modules-to-load=JobHead,NodeHead"] * (process_type == "dashboard")
        return start_process(command + only_jobs, process_type, *arguments, **options)

    def start_api_server(self, **options):
        if options["include_dashboard"]:
            start_server(self, **options)

    services.start_ray_process, node.Node.start_api_server = start_ray_process, start_api_server


def _serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    from ray.cluster_utils import Cluster

    _serve_only_the_jobs_api()
    cluster, nodes, base = Cluster(), {}, dict(os.environ)
    try:
        for request in map(json.loads, sys.stdin):
            if options := request.get("add"):
                os.environ.update(request["env"])
                node = cluster.add_node(object_store_memory=200 * 2**20, **options)
                nodes[options["node_ip_address"]] = node
                # As `ray start` does. Otherwise a job takes any Ray that runs on this machine.
                Path(options["temp_dir"], "ray_current_cluster").write_text(cluster.address)
                for name in request["env"]:
                    os.environ.pop(name)
                os.environ.update(base)
            else:
                cluster.remove_node(
                    nodes.pop(request["remove"]), allow_graceful=request["gracefully"]
                )
            print(json.dumps(cluster.address), file=answers, flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _serve()
