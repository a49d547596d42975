"""The examples of docs/development.md, added to a copy of the code as that page says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import ROOT

# It must close in on the best rate, and stop the worse half.
USE = """
from statistics import median
from tests.support.simulation import Simulation, distance_from_best_rate

def test_they_are_used():
    ranked = Simulation({"trials": 30, "sampler": "nearby", "scheduler": "median"}).run()
    assert median(distance_from_best_rate(t.config) for t in ranked if t.number >= 15) < 0.4
    stopped = [trial.cause for trial in ranked if trial.state == "stopped"]
    assert stopped and all(cause.place > cause.rivals / 2 for cause in stopped)
"""


@pytest.mark.slow
def test_a_sampler_and_a_scheduler_are_each_one_file_and_one_line(tmp_path):
    skipped = shutil.ignore_patterns("stored")
    for name in ("cluster", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=skipped)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    page = (ROOT / "docs/development.md").read_text()
    examples = re.findall(r"as `(cluster/\S+\.py)`.*?```python\n(.*?)```", page, re.DOTALL)
    settings = tmp_path / "cluster/spec/settings.py"
    for (path, code), line in zip(examples, ("SamplerName", "SchedulerName"), strict=True):
        (tmp_path / path).write_text(code)
        start = f"{line} = Literal["
        settings.write_text(settings.read_text().replace(start, f'{start}"{Path(path).stem}", '))
    (tmp_path / "tests/test_use.py").write_text(USE)

    files = ["tests/test_use.py", "tests/cluster/search/test_algorithms.py"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", *files, "-k", "nearby or median or used or named"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert "[nearby] PASSED" in done.stdout
    assert "[median] PASSED" in done.stdout
