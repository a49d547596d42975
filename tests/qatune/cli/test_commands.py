import json
import os
import subprocess
import sys
import zipfile
from shutil import copytree, ignore_patterns

import pytest

from cluster.text import printable
from qatune.cli.main import main
from tests.support.commands import qatune
from tests.support.paths import ROOT


def exit_status(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(list(arguments))
    return exit.value.code


def test_help_needs_neither_ray_nor_torch():
    assert "retrain" in qatune("--help", without=("ray", "torch")).stdout


def test_check_prints_only_json(capsys):
    assert exit_status("check", "demo", "--sample", "3", "--format", "json") == 0
    samples = json.loads(capsys.readouterr().out)["samples"]
    assert [3e-4 <= sample["train.lr"] <= 0.1 for sample in samples] == [True] * 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check demo --set train.lr", "expected dotted.key=value"),
        ("check demo --set data.train=gone.json", "gone.json: no such file"),
        ("search demo --out run --set resources.cpus=4096", "a trial asks for 4096"),
        ("search demo --out run --set data.test=gone.json", "gone.json: no such file"),
        ("table .", "is not a run"),
        ("resume gone", "is not a run"),
        ("predict . --question Who? --context Ada", "is not a model folder"),
        ("predict . --question Who?", "both --question and --context"),
        ("evaluate synthetic:a:5 gone.json", "gone.json: no such file"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(line, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert exit_status(*line.split()) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_control_codes_stay_text():
    assert printable("\x1b[2J[bold]é") == "\\x1b[2J[bold]é"


@pytest.mark.slow
def test_the_wheel_holds_all_that_a_user_needs(tmp_path):
    source = tmp_path / "source"
    skipped = ignore_patterns(".*", "runs", "tests", "build", "*.egg-info", "__pycache__")
    copytree(ROOT, source, ignore=skipped)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())
    packages = [path.parent for path in source.glob("*/py.typed")]
    files = [path for package in packages for path in package.rglob("*") if path.is_file()]
    assert {str(path.relative_to(source)) for path in files} <= packed
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert "synthetic" in qatune("check", "demo", **elsewhere).stdout
