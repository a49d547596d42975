"""The Slurm script on a real Slurm of two nodes, through its time-limit signal and the requeue.

Each node has its own host name, and the second its own network namespace.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import qatune
from cluster.run.record import TrialReader
from tests.support.commands import tiny, wait_for
from tests.support.consistency import assert_nothing_lost
from tests.support.misbehaving import SLEEPY
from tests.support.paths import ROOT
from trainables.storage import open_folder

pytestmark = pytest.mark.skipif(
    not shutil.which("slurmctld")
    or os.geteuid()
    or [n for _, n in socket.if_nameindex()] != ["lo"],
    reason="needs slurm-wlm, root, and a network namespace that has only loopback",
)
CONFIGURATION = """
ClusterName=test
SlurmctldHost=first({HEAD})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
KillWait=3
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName=first NodeAddr={HEAD} CPUs=1 RealMemory=16000
NodeName=second NodeAddr={OTHER} CPUs=1 RealMemory=16000
PartitionName=small Nodes=first,second Default=YES State=UP
"""
HEAD, OTHER = "10.78.0.1", "10.78.0.2"
# The tests switch off Ray's look-up of its own address, and `ray start` then refuses to join a head
# (see `start` in ray/scripts/scripts.py). So the second node is started as that function would.
PYTHON = """#!/usr/bin/env bash
if [[ "$*" =~ --node-ip-address=([0-9.]+)\\ --address=([0-9.]+):([0-9]+) ]]; then
  export PYTHONPATH=$PYTHONPATH:{root}
  exec {python} -m benchmarks.kills.node "${{BASH_REMATCH[@]:1}}" {scratch}
fi
exec {python} "$@"
"""


def slurm(*line, **options):
    return subprocess.run(line, capture_output=True, text=True, **options).stdout.strip()


@pytest.fixture
def controller(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, HEAD=HEAD, OTHER=OTHER))
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(64))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    daemons = [subprocess.Popen(["unshare", "--net", "sleep", "infinity"])]
    try:
        wait_for(lambda: psutil.Process(daemons[0].pid).name() == "sleep")
        there = f"nsenter --target {daemons[0].pid} --net"
        link = f"ip link add slurm type veth peer name slurm netns {daemons[0].pid}"
        for place, ip in (("", HEAD), (there, OTHER)):
            link += f"; {place} ip address add {ip}/24 dev slurm; {place} ip link set slurm up"
        subprocess.run(["bash", "-ec", f"{link}; {there} ip link set lo up"], check=True)
        daemons += [subprocess.Popen(["munged", "-Ff", f"--socket={folder}/munge.socket", *files])]
        wait_for((folder / "munge.socket").exists, 20)
        for place, host, daemon in (
            ("", "first", "slurmctld"),
            ("", "first", "slurmd"),
            (there, "second", "slurmd"),
        ):
            named = ["unshare", "--uts", "sh", "-c", f"hostname {host}; exec {daemon} -D"]
            daemons.append(subprocess.Popen([*place.split(), *named]))
        wait_for(lambda: slurm("sinfo", "-ho", "%D %t") == "2 idle", 40)
        yield
        slurm("scancel", "--partition=small")
        wait_for(lambda: not slurm("squeue", "-h"), 60)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


@pytest.fixture
def venv(tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        python = tmp_path / "venv/bin/python"
        python.parent.mkdir(parents=True)
        root = ROOT
        python.write_text(PYTHON.format(python=sys.executable, root=root, scratch=scratch))
        python.chmod(0o755)
        yield str(tmp_path / "venv")


@pytest.mark.slow
def test_a_job_is_requeued_at_its_limit_and_resumes(controller, venv, tmp_path):
    spec = tiny(
        model=SLEEPY, train={"steps": 90, "lr": {"log": [1e-3, 1e-2]}}, search={"trials": 500}
    )
    files, options = tmp_path / "my files", {"nodes": 2, "trials_per_node": 1, "venv": venv}
    qatune.launch_files("slurm", spec, files, account="lab", partition="small", **options)
    subprocess.run([files / "prepare.sh"], check=True)
    job = slurm("sbatch", "--parsable", "search.sbatch", cwd=files)
    stale = Path(f"/tmp/ray-{job}-1/ray_current_cluster")  # as an earlier job of this number leaves
    stale.parent.mkdir(exist_ok=True)
    stale.write_text(f"{HEAD}:{20000 + int(job)}")

    def nodes_used(since=0):
        """By the trials that have started since there were so many."""
        assert slurm("squeue", "-h"), (files / f"slurm-{job}.out").read_text()
        trials = TrialReader(open_folder(files / "run")).read([])[since:]
        return {attempt.node for trial in trials for attempt in trial.spells if attempt.node}

    both = {f"first ({HEAD})", f"second ({OTHER})"}
    wait_for(lambda: nodes_used() == both and qatune.status(files / "run").leader)
    slurm("scancel", "--batch", "--signal=USR1", job)  # as Slurm does shortly before the limit
    wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job), 90)
    before = qatune.load_run(files / "run")
    assert not before.record.info.finished
    wait_for(lambda: nodes_used(since=len(before.trials)) == both)
    assert qatune.stop(files / "run")
    wait_for(lambda: not slurm("squeue", "-h"))
    assert "Restarts=1" in slurm("scontrol", "show", "job", job)  # a stop is not undone
    assert_nothing_lost(before, qatune.load_run(files / "run"))
    assert not list(files.glob(".job-*"))
