"""A short soak. Its checks are in benchmarks/kills/checks.py, and end it with an error."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


def has_namespaces():
    trial = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
    trial += ["ip", "link", "add", "type", "veth"]
    return shutil.which("unshare") and not subprocess.run(trial, capture_output=True).returncode


@pytest.mark.slow
def test_a_search_on_two_hosts_survives_the_faults_that_no_other_test_has():
    if not has_namespaces():
        pytest.skip("two hosts need root, unshare and ip")
    kinds = {"cut link", "node without memory", "refusing store", "full disk", "raising config"}
    line = [sys.executable, "-m", "benchmarks.kills", "--faults", str(len(kinds))]
    line += ["--fit-faults", "0", "--kinds", *sorted(kinds)]
    done = subprocess.run(line, capture_output=True, text=True, cwd=ROOT, timeout=900)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert figures["faults"].keys() == kinds
    assert figures["faulty configs"] == 1
    assert figures["reported results"] >= len(kinds) - 1
    assert figures["trials in several parts"] > 0
