"""The oldest Ray that pyproject.toml allows, which `make test-all` installs beside the newest."""

import os
import re
import sys
from pathlib import Path

import pytest

import qatune
from tests.support.commands import qatune as run_command
from tests.support.commands import qatune_json, spec_file, tiny
from tests.support.consistency import assert_complete
from tests.support.paths import ROOT
from tests.support.ray_cluster import ray_cluster

OLDEST = Path(sys.prefix, "oldest-ray")
PROJECT = ROOT / "pyproject.toml"


@pytest.mark.slow
@pytest.mark.skipif(not OLDEST.is_dir(), reason="run `make .venv/oldest-ray`")
def test_a_search_is_submitted_to_a_cluster_and_finishes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(OLDEST), prepend=os.pathsep)
    spec = spec_file(tmp_path, tiny(train={"lr": {"log": [1e-3, 1e-2]}}, search={"trials": 3}))
    with ray_cluster(jobs_api=True) as cluster:
        cluster.add_node()
        there = {"env": os.environ | cluster.variables}
        where = ["--out", tmp_path / "run", "--address", cluster.jobs_address]
        run_command("submit", spec, *where, **there)
        assert qatune_json("status", tmp_path / "run", "--follow", **there)["state"] == "finished"
    run = qatune.load_run(tmp_path / "run")
    assert_complete(run, 3)
    (allowed,) = re.findall(r'"ray\[.*\]>=([\d.]+),', PROJECT.read_text())
    assert run.record.info.versions["ray"] == f"{allowed}.0"
