"""The reader in examples/, used as a user's own."""

import os
import shutil

import pytest

from cluster.spec.spec import load_spec
from search_spaces.errors import SpecError
from tests.support.commands import qatune, qatune_json
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
SHORT = ["--set", "search.trials=2", "--set", "search.concurrency=1"]


@pytest.mark.slow
def test_it_is_searched_and_retrained_and_imported_only_with_leave(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    found = qatune_json("search", "conv_reader.yaml", "--out", "run", *SHORT, cwd=tmp_path)
    assert found["winner"]["model.layers"] in (1, 2, 3, 4)
    assert qatune_json("retrain", "run", cwd=tmp_path)["test"]["f1"] > 50

    with (tmp_path / "conv_reader.py").open("a") as module:
        module.write("\nopen('imported', 'w').close()\n")
    asking = ["predict", "run/best", "--question", "When?", "--context", "In 1851."]
    qatune("table", "run", cwd=tmp_path)
    qatune("report", "run", cwd=tmp_path)
    assert "--trust-code" in qatune(*asking, status=2, cwd=tmp_path).stderr
    (tmp_path / "more.yaml").write_text(
        "data: {train: 'synthetic:a:40'}\ntrain: {init_from: run/best}"
    )
    assert "name it as model.name" in qatune("check", "more.yaml", status=2, cwd=tmp_path).stderr
    assert not (tmp_path / "imported").exists()
    assert qatune(*asking, "--trust-code", cwd=tmp_path).stdout.strip() in "In 1851."
    assert (tmp_path / "imported").exists()


@pytest.mark.slow
def test_an_entry_point_names_it_and_launch_files_carry_it(tmp_path):
    site = tmp_path / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text(
        "[qatune.readers]\nconv = mine:ConvReader"
    )
    shutil.copy(EXAMPLES / "conv_reader.py", site / "mine.py")
    spec = [EXAMPLES / "conv_reader.yaml", "--set", "model.name=conv"]
    qatune(
        "launch-files",
        "slurm",
        *spec,
        "--out",
        tmp_path / "out",
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    elsewhere = os.environ | {"PYTHONPATH": str(tmp_path / "out/code")}
    found = qatune_json("check", tmp_path / "out/spec.yaml", "--sample", 1, env=elsewhere)
    assert found["samples"][0]["model.name"] == "mine:ConvReader"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.name=nowhere:Reader", "cannot be imported .*No module named 'nowhere'"),
        ("model.name=json:loads", "must be a subclass of qa_models.Reader"),
        ("model.layer=2", "model.layer is not a setting. Did you mean layers"),
    ],
)
def test_mistakes_are_named(change, message):

    with pytest.raises(SpecError, match=message):
        load_spec(EXAMPLES / "conv_reader.yaml", [change])
