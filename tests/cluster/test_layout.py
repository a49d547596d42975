"""Rules of the layout that import-linter cannot see."""

import re

import pytest

from cluster.versions import PACKAGES
from tests.support.paths import ROOT


@pytest.mark.parametrize(
    ("pattern", "home"),
    [
        (
            r"""\bray(\.\w+)*("\])?\._[a-z]|\b_temp_dir|\._do_request""",
            "cluster/ray_runtime/private.py",
        ),
        (r"\.(state|reason)\b(, [\w.]+)* = ", "trainables/state/progress.py"),
    ],
    ids=["Ray's private names", "a trial's state"],
)
def test_only_one_file_touches(pattern, home):
    files = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert [path for path in files if re.search(pattern, path.read_text())] == [ROOT / home]
