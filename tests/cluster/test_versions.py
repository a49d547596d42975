import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import qatune
from cluster import versions
from tests.support.commands import TINY, invoke
from tests.support.paths import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_the_version_has_one_source():
    assert PROJECT["tool"]["setuptools"]["dynamic"]["version"]["attr"] == "cluster.versions.VERSION"
    assert qatune.__version__ == versions.recorded()["qatune"] == versions.VERSION
    assert invoke("--version").stdout == f"qatune {versions.VERSION}\n"
    assert f"\n## {versions.VERSION}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("line", [*map("".join, versions.SUPPORTED.items())])
def test_ray_and_torch_end_at_the_tested_release(line):
    assert line in PROJECT["project"]["dependencies"]
    required, lines = Requirement(line), (ROOT / "constraints.txt").read_text().splitlines()
    (tested,) = [Version(x.split("==")[1]) for x in lines if x.startswith(f"{required.name}==")]
    assert tested in required.specifier
    assert f"{tested.major}.{tested.minor + 1}" not in required.specifier


def test_nodes_get_the_supported_range_of_a_ray_that_is_not_installed_here(tmp_path, monkeypatch):
    real = versions.installed
    monkeypatch.setattr(versions, "installed", lambda name: None if name == "ray" else real(name))
    qatune.launch_files("slurm", TINY, tmp_path)
    lines = (tmp_path / "requirements.txt").read_text().splitlines()
    (ray,) = [line for line in lines if line.startswith("ray")]
    assert ray in PROJECT["project"]["dependencies"]
