"""Two hosts, each a network namespace with a small disk and a Ray node, joined by one link."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.commands import wait_for

HEAD_IP, OTHER_IP, RAY_PORT = "10.77.0.1", "10.77.0.2", 6379


class Host:
    def __init__(self, name: str, ip: str, pid: int, folder: Path, logs: Path) -> None:
        """It is the network namespace of the process `pid`."""
        self.name, self.ip, self.pid = name, ip, pid
        self.disk, self._log = folder / name, logs / f"node-{name}.log"
        self._node: subprocess.Popen[bytes] | None = None
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", self.disk], check=True)
        (self.disk / "tmp").mkdir()
        self._meminfo = folder / f"meminfo-{name}"  # which its node sees as /proc/meminfo
        self._meminfo.write_text(Path("/proc/meminfo").read_text())
        self.variables = {
            "QATUNE_CACHE": str(self.disk / "cache"),
            "TMPDIR": str(self.disk / "tmp"),
            "RAY_TMPDIR": str(self.disk),
        }

    def run(self, line: str) -> None:
        subprocess.run([*self._inside(), *line.split()], check=True)

    def keep_node_up(self) -> None:
        """Start its node unless that runs, as a service manager would."""
        if self._node and self._node.poll() is None:
            return
        arguments = [self.ip, HEAD_IP, str(RAY_PORT), str(self.disk / "ray")]
        mount = 'mount --bind "$0" /proc/meminfo && exec "$@"'
        line = [*self._inside(), "unshare", "--mount", "sh", "-c", mount, self._meminfo]
        line += [sys.executable, "-m", "benchmarks.kills.node", *arguments]
        with self._log.open("ab") as log:
            self._node = subprocess.Popen(
                line, stdout=subprocess.PIPE, stderr=log, env=os.environ | self.variables
            )
        self._node.stdout.readline()

    def processes(self) -> list[psutil.Process]:
        """Those of its node."""
        return psutil.Process(self._node.pid).children(recursive=True)

    def kill_node(self) -> None:
        """As a power cut would."""
        for process in [self._node, *self.processes()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._node.wait()

    def stop_node(self) -> None:
        self._node.terminate()
        self._node.wait()

    @contextmanager
    def disk_full(self) -> Iterator[None]:
        with (self.disk / "filler").open("wb") as filler, suppress(OSError):
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.disk).free - 2**20)
        with (self.disk / "rest").open("wb", buffering=0) as rest, suppress(OSError):
            while True:
                rest.write(bytes(4096))
        yield
        (self.disk / "filler").unlink()
        (self.disk / "rest").unlink()

    @contextmanager
    def memory_full(self) -> Iterator[None]:
        """As if another program held it all. Ray's memory monitor then kills the node's workers."""
        usual = self._meminfo.read_bytes()
        full = re.sub(rb"(?<=MemAvailable:) +\d+", lambda m: b"1000".rjust(len(m[0])), usual)
        with self._meminfo.open("r+b") as file:  # in place, so that no reader finds it empty
            os.pwrite(file.fileno(), full, 0)
            yield
            os.pwrite(file.fileno(), usual, 0)

    def _inside(self) -> list[str]:
        return ["nsenter", "--target", str(self.pid), "--net"]


def two_hosts(folder: Path, logs: Path) -> tuple[Host, Host]:
    """The first is this process's own namespace. Neither has a route to anywhere else."""
    holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"])
    wait_for(lambda: psutil.Process(holder.pid).name() == "sleep")
    head = Host("a", HEAD_IP, os.getpid(), folder, logs)
    other = Host("b", OTHER_IP, holder.pid, folder, logs)
    head.run(f"ip link add cable type veth peer name cable netns {other.pid}")
    for host in (head, other):
        host.run(f"ip address add {host.ip}/24 dev cable")
        host.run("ip link set cable up")
        host.run("ip link set lo up")
    return head, other
