"""A file of the user's own that has the name of one of qatune's packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qatune
from cluster.versions import PACKAGES
from qa_models.readers import plugins
from tests.support.commands import spec_file, tiny

ROOT = Path(qatune.__file__).parents[1]
NAMES = [name for name in PACKAGES if name != "qatune"]
THEIRS = "raise SystemExit('their code ran')\n"
USE = "import qatune; print(qatune.Observer.__name__)"


def python(*arguments, folder, path=(ROOT,)):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, cwd=folder, env=variables, capture_output=True, text=True)


def write_package(folder):
    folder.mkdir()
    for file in ("__init__.py", "versions.py", "training.py"):
        (folder / file).write_text(THEIRS)


@pytest.mark.parametrize("name", NAMES)
def test_a_module_beside_the_script_is_named_and_not_run(name, tmp_path):
    (tmp_path / f"{name}.py").write_text(THEIRS)
    (tmp_path / "script.py").write_text("from qatune import search")
    error = python(tmp_path / "script.py", folder="/").stderr
    assert f"ImportError: {tmp_path / name}.py is in the way" in error
    assert "rename yours" in error


def test_every_package_in_the_way_is_named(tmp_path):
    write_package(tmp_path / "cluster")
    write_package(tmp_path / "trainables")
    error = python("-c", USE, folder=tmp_path).stderr
    assert f"{tmp_path / 'cluster'} is in the way" in error
    assert f"{tmp_path / 'trainables'} is in the way" in error


def test_a_module_that_the_script_has_imported_is_named(tmp_path):
    (tmp_path / "cluster.py").touch()
    error = python("-c", f"import cluster; {USE}", folder=tmp_path).stderr
    assert f"{tmp_path / 'cluster.py'} is in the way" in error


def test_the_command_says_it_without_a_traceback(tmp_path):
    (tmp_path / "cluster.py").write_text(THEIRS)
    done = python("-m", "qatune", "--version", folder=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {tmp_path / 'cluster.py'} is in the way")


def test_the_command_works_if_the_file_is_not_on_its_path(tmp_path):
    (tmp_path / "cluster.py").write_text(THEIRS)
    # With -P, as with the installed command, the working folder is not on the path.
    assert python("-P", "-m", "qatune", "--version", folder=tmp_path).stdout.startswith("qatune ")


def test_a_plain_folder_is_in_nobodys_way(tmp_path):
    (tmp_path / "cluster").mkdir()
    assert python("-c", USE, folder=tmp_path).stdout == "Observer\n"


def test_our_packages_may_each_lie_in_another_folder_as_on_a_cluster(tmp_path):
    parents = [tmp_path / f"sent-{name}" for name in PACKAGES]
    for name, parent in zip(PACKAGES, parents, strict=True):
        shutil.copytree(ROOT / name, parent / name)
    done = python("-c", f"{USE}; print(qatune.__file__)", folder=tmp_path, path=parents)
    assert done.stdout.startswith(f"Observer\n{tmp_path}")


def test_the_check_imports_none_of_the_packages(tmp_path):
    code = "import sys, qatune.cli; print(*sys.modules)"
    imported = set(python("-c", code, folder=tmp_path).stdout.split())
    assert "qatune.collisions" in imported
    assert not imported & {"torch", "ray", *NAMES}


def test_a_reader_in_a_module_of_such_a_name_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(plugins, "_folders", [])
    (tmp_path / "trainables.py").write_text(THEIRS)
    with pytest.raises(qatune.SpecError, match=f"Rename {tmp_path / 'trainables.py'}"):
        qatune.check(spec_file(tmp_path, tiny(model={"name": "trainables:Mine"})))


@pytest.mark.slow
def test_rays_workers_are_not_misled_by_the_working_folder(tmp_path):
    for name in NAMES:
        (tmp_path / f"{name}.py").write_text(THEIRS)
    shutil.copy(ROOT / "examples/conv_reader.py", tmp_path)
    spec = tiny(model={"name": "conv_reader:ConvReader"}, train={"steps": 9}, search={"trials": 1})
    done = python("-P", "-m", "qatune", "search", spec_file(tmp_path, spec), folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert qatune.load_run(tmp_path / "runs/tiny").winner.step == 9
