"""The command as a process: signals while it starts, and an ASCII locale."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import qatune

# Sends the signal from inside the import of the commands, which then goes on for a while.
SIGNALLED = """
import signal, sys
from qatune.cli.main import main

class Finder:
    def find_spec(self, name, *_):
        if name == "typer":
            try:
                signal.raise_signal(signal.{})
            except BaseException:
                raise ImportError("as an extension module would")

sys.meta_path.insert(0, Finder())
main()
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_during_the_imports_exits_with_130_in_silence(name):
    line = [sys.executable, "-c", SIGNALLED.format(name), "check", "demo"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


def test_an_ascii_locale_handles_any_text(tmp_path):
    (data := tmp_path / "Zoë.csv").write_bytes(
        "Frage ä,context,answer\nWer?,Zoë kam,Zoë\n".encode()
    )
    locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = "--column", "question=Frage ä", "--out", tmp_path / "é.csv"
    printed = qatune("data", data, *options, env=locale, encoding="utf-8").stdout
    assert f"Wrote 1 questions to {tmp_path / 'é.csv'}" in printed
