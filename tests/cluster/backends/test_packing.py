"""`gpus: auto` on two kinds of real Ray node, which declare a GPU and have none."""

import os
import re
from dataclasses import replace

import pytest

import qatune
from cluster.backends.trial_resources import measurement
from cluster.run.lease import Lease
from cluster.search.driver import Driver
from cluster.spec.settings import SearchSettings, Slot
from tests.support.commands import TINY, spec_file, tiny
from tests.support.commands import qatune as run_command
from tests.support.misbehaving import NAME
from tests.support.ray_cluster import ray_cluster
from tests.support.simulation import Simulation
from trainables.state.progress import Progress
from trainables.state.reports import Report


@pytest.mark.parametrize(
    ("trials", "cpus", "gpus", "all_gpus", "room", "needs"),
    [
        (120, 16, 1, 1, (8, 9, 1), Slot(16, 1)),
        (120, 48, 4, 8, (6, 7, 1), Slot(12, 1)),
        (12, 64, 4, 8, (8, 2, 1), Slot(16, 1)),
        (1, 64, 8, 16, (4, 1, 8), Slot(16, 8)),
        (3, 64, 8, 8, (4, 1, 2), Slot(4, 2)),
    ],
)
def test_the_room_that_a_node_and_a_search_leave(trials, cpus, gpus, all_gpus, room, needs):
    plan = qatune.check(TINY, {"resources": {"cpus": 2, "gpus": "auto"}})
    plan = replace(plan, spec=replace(plan.spec, search=SearchSettings(trials=trials)))
    assert measurement(plan, "", cpus, gpus, all_gpus)[2:] == (room, needs)


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        ({"gpus": 2}, "2 CPU and 2 GPU, in 2 processes"),
        ({"gpus": "auto", "processes": 4, "cpus": 8}, "8 CPU and 4 GPU, in 4 processes"),
        ({"processes": 2}, "2 CPU and 0 GPU, in 2 processes"),
    ],
)
def test_each_process_has_a_core_and_of_several_gpus_one(resources, said):
    assert qatune.check(TINY, {"resources": resources}).describe()["a trial"].endswith(said)


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        ({"gpus": 1.5}, "gpus must be auto, a share of one GPU, or a whole number, not 1.5"),
        ({"gpus": "all"}, "gpus must be auto"),
        ({"gpus": 4, "processes": 2}, "each of 4 GPUs gets one process"),
    ],
)
def test_gpus_that_cannot_be_divided_so_are_refused(resources, said):
    with pytest.raises(qatune.SpecError, match=said):
        qatune.check(TINY, {"resources": resources})


def path_with_gpu_of(mb, folder):
    """A PATH whose `nvidia-smi` answers as an A100's does."""
    program = folder / str(mb) / "nvidia-smi"
    program.parent.mkdir()
    asked = "--query-gpu=memory.total --format=csv,noheader,nounits"
    program.write_text(f'#!/bin/sh\n[ "$*" = "{asked}" ] && echo {mb}\n')
    program.chmod(0o755)
    return f"{program.parent}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.slow
def test_each_kind_is_packed_as_measured_and_a_trial_that_outgrows_its_share_gets_more(tmp_path):
    # A reader that mostly sleeps leaves its core idle, as a small one does a GPU.
    spec = tiny(
        model={"name": NAME, "fault": "dawdles", "seconds": 0.2},
        train={"steps": 15, "lr": {"log": [1e-3, 1e-2]}},
        search={"trials": 5, "scheduler": "none", "first": [{"model.fault": "needs a whole GPU"}]},
        resources={"gpus": "auto"},
    )
    with ray_cluster() as cluster:
        large = cluster.add_node(cpus=2, gpus=1, PATH=path_with_gpu_of(81920, tmp_path))
        small = cluster.add_node(cpus=1, gpus=1, PATH=path_with_gpu_of(40960, tmp_path))
        where = "--address", cluster.address, "--out", tmp_path / "run"
        variables = os.environ | cluster.variables | {"QATUNE_PRETEND_GPUS": "1"}
        said = run_command("search", spec_file(tmp_path, spec), *where, env=variables).stderr
    assert re.search(r"With 2 CPU, 1 GPU of 80 GB, 2 trials share a GPU: \d+, \d+ examples", said)
    assert "With 1 CPU, 1 GPU of 40 GB, a trial gets one GPU: the node has cores for no" in said
    trials = qatune.load_run(tmp_path / "run").record.trials
    assert [trial.state for trial in trials] == ["completed"] * 5
    assert (large in trials[0].spells[0].node, trials[0].least_gpus) == (True, 1)
    assert "out of memory in 50% of a GPU, and gets 100%" in qatune.logs(tmp_path / "run", 0)
    first_three = [trial.spells[0] for trial in trials[:3]]
    assert max(each.began for each in first_three) < min(each.ended for each in first_three)
    assert any(small in attempt.node for attempt in first_three)


@pytest.mark.parametrize(("gpus", "outgrows"), [("auto", True), (0.25, False)])
def test_a_split_batch_is_a_reason_for_more_only_in_a_measured_share(gpus, outgrows):
    simulation = Simulation({"trials": 1}, resources={"gpus": gpus})
    driver = Driver(simulation.plan, simulation.record, Lease(), qatune.Observer())
    trial = driver.next_trial()
    driver.job(trial, "", Slot(1, 0.25))
    goes_on = driver.report(trial, Report(progress=Progress(step=1, batch_parts=2)), "node")
    assert (goes_on, trial.least_gpus) == ((False, 0.5) if outgrows else (True, 0))
