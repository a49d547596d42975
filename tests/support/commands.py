"""Running the `qatune` command: in a process of its own as a user does, or in the test's."""

import io
import json
import subprocess
import sys
import time
from contextlib import chdir, redirect_stderr, redirect_stdout

import pytest
import yaml

TINY = {
    "name": "tiny",
    "data": {"train": "synthetic:train:600", "validation": 0.1, "test": "synthetic:test:60"},
    "model": {"name": "bidaf", "hidden_size": 8},
    "train": {"steps": 45, "batch_size": 8, "lr": 0.02},
}


def tiny(**sections):
    """A small spec, with the given sections' settings changed, or with None removed."""
    merged = {key: TINY.get(key, {}) | value for key, value in sections.items()}
    return TINY | {key: {k: v for k, v in merged[key].items() if v is not None} for key in merged}


def spec_file(folder, spec):
    path = folder / "spec.yaml"
    path.write_text(yaml.safe_dump(spec))
    return path


# A None in `sys.modules` would not do: SciPy takes any entry there for an imported package.
_MAIN = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {without!r} else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
from qatune.cli.main import main
main()
"""


def command(*arguments, without=()):
    """`without` names packages whose import fails, as if they were not installed."""
    code = _MAIN.format(without=tuple(without))
    return [sys.executable, "-c", code, *map(str, arguments)]


def qatune(*arguments, status=0, without=(), **options):
    line = command(*arguments, without=without)
    done = subprocess.run(line, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def qatune_json(*arguments, **options):
    return json.loads(qatune(*arguments, "--format", "json", **options).stdout)


def invoke(*arguments, status=0, cwd="."):
    """Like `qatune`, but in this process, which has imported torch already."""
    from qatune.cli.main import main

    line, stdout, stderr = [*map(str, arguments)], io.StringIO(), io.StringIO()
    capture = pytest.raises(SystemExit)
    with chdir(cwd), redirect_stdout(stdout), redirect_stderr(stderr), capture as ended:
        main(line)
    assert ended.value.code == status, stderr.getvalue()
    return subprocess.CompletedProcess(line, status, stdout.getvalue(), stderr.getvalue())


def invoke_json(*arguments, **options):
    return json.loads(invoke(*arguments, "--format", "json", **options).stdout)


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.3)
    return result
