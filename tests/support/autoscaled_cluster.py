"""Ray's real autoscaler, over a "cloud" whose machines are processes on this one.

`Provider` follows `ray.autoscaler.node_provider.NodeProvider`. Like Ray's providers for AWS and GCP
it raises when it cannot launch, and no longer lists a machine that has gone.
"""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import yaml
from ray.autoscaler import tags
from ray.autoscaler.node_provider import NodeProvider

from tests.support.commands import wait_for
from tests.support.paths import ROOT
from tests.support.ray_cluster import LIGHT_NODE, free_port

BAD_MACHINE = 3  # it cannot write its cache. The head is number 1


class Provider(NodeProvider):
    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self._folder, self._lock = Path(provider_config["folder"]), threading.Lock()
        self._tags = {"1": {tags.TAG_RAY_NODE_KIND: "head", tags.TAG_RAY_USER_NODE_TYPE: "head"}}
        self._machines = {}

    def non_terminated_nodes(self, tag_filters):
        with self._lock:
            return ["1", *(name for name, each in self._machines.items() if each.poll() is None)]

    def is_running(self, node_id):
        return node_id in self.non_terminated_nodes({})

    def node_tags(self, node_id):
        return self._tags[node_id]

    def create_node(self, node_config, node_tags, count):
        if node_config.get("sold_out"):
            raise RuntimeError("InsufficientInstanceCapacity")
        with self._lock:
            for _ in range(count):
                self._launch(str(len(self._tags) + 1), node_tags)

    def terminate_node(self, node_id):
        power_off(self._machines[node_id].pid)

    def _launch(self, name, node_tags):
        cache = "/dev/null/cache" if name == str(BAD_MACHINE) else str(self._folder / "cache")
        own = {"RAY_CLOUD_INSTANCE_ID": name, "RAY_NODE_TYPE_NAME": "small", "QATUNE_CACHE": cache}
        place = [f"127.0.0.{name}", "127.0.0.1", self.provider_config["port"], self._folder / name]
        self._tags[name] = node_tags
        self._machines[name] = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.kills.node", *map(str, place)],
            env=os.environ | own,
            stdout=subprocess.DEVNULL,
        )
        (self._folder / f"{name}.pid").write_text(str(self._machines[name].pid))


def power_off(pid):
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)


def running_machines(folder):
    """Each one's process id, by its number."""
    found = {}
    for path in folder.glob("*.pid"):
        with suppress(ValueError, psutil.NoSuchProcess):
            if psutil.Process(pid := int(path.read_text())).status() != psutil.STATUS_ZOMBIE:
                found[int(path.stem)] = pid
    return found


def _config(folder, port):
    provider = {"type": "external", "module": f"{__name__}.Provider", "folder": str(folder)}
    provider |= {"port": port, "disable_node_updaters": True, "disable_launch_config_check": True}
    # Ray has no defaults for a provider that it does not know.
    steps = ["setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
    return {f"{step}_commands": [] for step in [*steps, "initialization"]} | {
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        "cluster_name": "test",
        "max_workers": 2,
        "idle_timeout_minutes": 0.1,
        "provider": provider,
        "head_node_type": "head",
        "available_node_types": {
            "head": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "small": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 2},
            "large": {"resources": {"CPU": 1, "GPU": 1}, "node_config": {"sold_out": True}},
        },
    }


@contextmanager
def autoscaled_cluster(version=2):
    """A head with no workers. It may grow to two that hold one trial each."""
    with tempfile.TemporaryDirectory(prefix="ac", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder, port = Path(name), free_port()
        (folder / "token").write_text(secrets.token_hex(32))
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        (folder / "cluster.yaml").write_text(yaml.safe_dump(_config(folder, port)))
        variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        own = {
            "HOME": name,
            "PYTHONPATH": str(ROOT),
            "RAY_enable_autoscaler_v2": str(version - 1),
            "RAY_CLOUD_INSTANCE_ID": "1",
            "RAY_NODE_TYPE_NAME": "head",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
            "RAY_health_check_period_ms": "1000",
        }
        flags = [f"--port={port}", f"--temp-dir={folder}/1", "--node-ip-address=127.0.0.1"]
        flags += ["--num-cpus=0", "--include-dashboard=false", "--object-store-memory=150000000"]
        flags += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        head = subprocess.Popen(
            [*start, *flags, f"--autoscaling-config={folder}/cluster.yaml"],
            env=os.environ | variables | LIGHT_NODE | own,
            stdout=subprocess.DEVNULL,
        )
        try:
            wait_for((folder / "1/ray_current_cluster").exists, 90)
            yield SimpleNamespace(address=f"127.0.0.1:{port}", variables=variables, folder=folder)
        finally:
            power_off(head.pid)
            head.wait()
