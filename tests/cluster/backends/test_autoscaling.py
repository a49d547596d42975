"""Searches on a cluster that Ray's own autoscaler grows and shrinks."""

import os
import subprocess

import pytest

import qatune
from cluster.backends import node_health
from cluster.run.record import TrialReader
from tests.support.autoscaled_cluster import (
    BAD_MACHINE,
    autoscaled_cluster,
    power_off,
    running_machines,
)
from tests.support.commands import command, spec_file, tiny, wait_for
from tests.support.consistency import assert_nothing_lost
from tests.support.misbehaving import SLEEPY
from trainables.storage import open_folder

pytestmark = pytest.mark.slow
SPEC = tiny(model=SLEEPY, train={"lr": {"log": [1e-3, 1e-2]}}, search={"trials": 5000})


@pytest.fixture(scope="module")
def cluster():
    with autoscaled_cluster() as cluster, pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.variables.items():
            patch.setenv(name, value)
        yield cluster


def test_a_trial_that_no_kind_of_node_holds_is_refused(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(node_health, "_AUTOSCALER_TIMEOUT_SECONDS", 4)
    with pytest.raises(qatune.SpecError, match="2 CPU and 0 GPU, and the autoscaler adds none"):
        qatune.search(SPEC, tmp_path, ["resources.cpus=2"], address=cluster.address)


def test_a_kind_of_node_that_cannot_be_launched_is_given_up(cluster, tmp_path):
    resources = {"resources": {"gpus": 1, "node_wait": "8s"}}
    with pytest.raises(qatune.InputError, match=r"for 8s: the autoscaler could not launch one"):
        qatune.search(SPEC | resources, tmp_path, address=cluster.address)


def test_a_search_grows_the_cluster_and_outlives_its_nodes(cluster, tmp_path):
    run, said = tmp_path / "run", tmp_path / "said"
    reader = TrialReader(open_folder(run))

    def machines_that_trained():
        assert driver.poll() is None, said.read_text()
        nodes = {
            attempt.node for trial in reader.read([]) for attempt in trial.spells if attempt.node
        }
        return {int(node.rpartition(".")[2].rstrip(")")) for node in nodes}

    assert not running_machines(cluster.folder)
    line = command("search", spec_file(tmp_path, SPEC), "--out", run, "--address", cluster.address)
    with said.open("w") as log, subprocess.Popen(line, stderr=log, env=os.environ) as driver:
        try:
            # The bad machine gets no trial, so it idles, and the autoscaler replaces it.
            wait_for(lambda: len(machines_that_trained()) == 2)
            assert f"(127.0.0.{BAD_MACHINE}) cannot write the data" in said.read_text()
            assert "now holds 2 trials at once" in said.read_text()
            before, first = qatune.load_run(run), machines_that_trained()
            for pid in running_machines(cluster.folder).values():  # as spot instances are lost
                power_off(pid)
            assert BAD_MACHINE not in wait_for(lambda: machines_that_trained() - first) | first
            assert qatune.stop(run)
            assert driver.wait(60) == 130
        finally:
            driver.kill()
    after = qatune.load_run(run)
    assert_nothing_lost(before, after)
    assert not [trial for trial in after.trials if trial.state == "failed"]
    wait_for(lambda: not running_machines(cluster.folder), 90)
