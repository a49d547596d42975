"""The Slurm script on a real Slurm of one node, through its time-limit signal and the requeue."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

import qatune
from tests.commands import tiny, wait_for
from tests.consistency import assert_complete, assert_nothing_lost

pytestmark = pytest.mark.skipif(
    not shutil.which("slurmctld")
    or os.geteuid()
    or [n for _, n in socket.if_nameindex()] != ["lo"],
    reason="needs slurm-wlm, root, and a network namespace that has only loopback",
)
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=small Nodes={host} Default=YES State=UP
"""


def slurm(*line, **options):
    return subprocess.run(line, capture_output=True, text=True, **options).stdout.strip()


@pytest.fixture
def controller(tmp_path_factory, monkeypatch):
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=host))
    (folder / "key").touch(0o600)
    (folder / "key").write_bytes(os.urandom(64))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    # Slurm resolves no IPv4 address on a machine whose only one is 127.0.0.1.
    second = ["127.0.0.99/8", "dev", "lo"]
    subprocess.run(["ip", "address", "add", *second], check=True)
    daemons = [subprocess.Popen(["munged", "-Ff", f"--socket={folder}/munge.socket", *files])]
    try:
        wait_for((folder / "munge.socket").exists, 20)
        daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
        wait_for(lambda: slurm("sinfo", "-ho", "%t") == "idle", 40)
        yield
        slurm("scancel", "--partition=small")
        wait_for(lambda: not slurm("squeue", "-h"), 60)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()
        subprocess.run(["ip", "address", "del", *second], check=True)


@pytest.mark.slow
def test_a_job_is_requeued_at_its_limit_and_resumes(controller, tmp_path):
    spec = tiny(train={"steps": 270, "lr": {"log": [1e-3, 1e-2]}}, search={"trials": 5})
    files, options = tmp_path / "my files", {"nodes": 1, "trials_per_node": 2, "venv": sys.prefix}
    qatune.launch_files("slurm", spec, files, account="lab", partition="small", **options)
    subprocess.run([files / "prepare.sh"], check=True)
    job = slurm("sbatch", "--parsable", "search.sbatch", cwd=files)

    def going(run=files / "run"):
        assert slurm("squeue", "-h"), (files / f"slurm-{job}.out").read_text()
        return (run / "run.json").exists() and qatune.status(run).leader

    wait_for(going)
    slurm("scancel", "--batch", "--signal=USR1", job)  # as Slurm does shortly before the limit
    wait_for(lambda: "Restarts=1" in slurm("scontrol", "show", "job", job), 90)
    before = qatune.load_run(files / "run")
    assert not before.record.info.finished
    wait_for(lambda: not slurm("squeue", "-h"))
    assert "JobState=COMPLETED" in slurm("scontrol", "show", "job", job)
    assert_nothing_lost(before, qatune.load_run(files / "run"))
    assert_complete(qatune.load_run(files / "run"), 5)
    assert not list(files.glob(".job-*"))
