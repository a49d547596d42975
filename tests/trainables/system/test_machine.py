import os
import subprocess
import sys

import pytest

from trainables.system import machine
from trainables.system.process import peak_memory_mb, reset_peak_memory


def test_cores_are_those_of_taskset():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert machine.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, before)


def test_cores_are_those_of_a_containers_quota():
    """The kernel's file for 0.8 cores is put in place, in a mount namespace of the test's own."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("a mount needs root")
    quota = "mount -t tmpfs none /sys/fs/cgroup && echo 80000 100000 >/sys/fs/cgroup/cpu.max"
    ask = "from trainables.system.machine import usable_cores; print(usable_cores())"
    line = ["unshare", "--mount", "sh", "-c", f'{quota} && "$@"', "-", sys.executable, "-c", ask]
    assert subprocess.check_output(line) == b"1\n"


@pytest.mark.parametrize("memory", [{"MEM_PER_NODE": "1"}, {"MEM_PER_CPU": "1"}])
def test_a_slurm_job_keeps_to_its_allocation(monkeypatch, memory):
    for name, value in ({"CPUS_ON_NODE": "1"} | memory).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (machine.usable_cores(), machine.usable_memory_mb()) == (1, 1)


@pytest.mark.parametrize(("limit", "is_kept"), [(f"{2**20}\n", True), ("max\n", False)])
def test_a_containers_memory_limit_holds(monkeypatch, tmp_path, limit, is_kept):
    (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(machine, "_CGROUP_LIMITS", [tmp_path / "memory.max"])
    assert (machine.usable_memory_mb() == 1) == is_kept


def test_the_peak_forgets_earlier_work():
    reset_peak_memory()
    before = peak_memory_mb()
    assert len(bytearray(b"1") * 300 * 2**20) and peak_memory_mb() > before + 200
    reset_peak_memory()
    assert peak_memory_mb() < before + 100
