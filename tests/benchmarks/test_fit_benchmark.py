import json
import sys

import pytest

from benchmarks.fit import __main__ as benchmark
from cluster.workflows.retraining import cores
from tests.support.commands import spec_file, tiny


@pytest.mark.slow
def test_it_runs_only_the_seeds_that_are_not_stored(tmp_path, monkeypatch, capsys):
    spec = tiny(train={"lr": {"log": [1e-3, 1e-1]}}, retrain={"epochs": 1})
    (tmp_path / "default-1.json").write_text("[50, 7]")
    line = [spec_file(tmp_path, spec), "--time=10m", "--sides=default", "--out", tmp_path]
    monkeypatch.setattr(sys, "argv", ["fit", *map(str, line), "--seeds", "0", "1"])
    monkeypatch.setattr(benchmark, "alone", lambda work, *arguments: work(*arguments))
    monkeypatch.setattr(cores, "_MAX_CORES", 1)
    benchmark.main()
    f1, seconds = json.loads((tmp_path / "default-0.json").read_text())
    assert f1 > 0
    row = f"| default | {(f1 + 50) / 2:.1f} | {f1:.1f}, 50.0 | {seconds:.0f}, 7 |"
    assert capsys.readouterr().out.splitlines()[-1] == row
