"""Clears a private Ray away if its driver is killed. Ray's agents would stay for over a minute.

It runs as a process of its own, and learns of the driver's end when its standard input closes.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RAYS_PROGRAMS = (b"ray", b"gcs_server", b"python")
_SWEEPS = 5  # a second apart, for processes that were only just starting


@contextmanager
def reaping(scratch: str, home: Path) -> Iterator[None]:
    """`scratch` is the folder of that Ray's logs, by which its processes are known."""
    line = [sys.executable, "-I", "-S", __file__, os.path.realpath(scratch), str(home)]
    quiet = subprocess.DEVNULL
    reaper = subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        yield
    finally:
        reaper.communicate(b"the driver has cleared up")


def _logs_into(process: Path, scratch: str) -> bool:
    is_rays = (process / "comm").read_bytes().startswith(_RAYS_PROGRAMS)
    return is_rays and any(link.readlink().is_relative_to(scratch) for link in process.glob("fd/*"))


def _reap(scratch: str, home: str) -> None:
    for _ in range(_SWEEPS):
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if _logs_into(process, scratch):
                    os.kill(int(process.name), signal.SIGKILL)
        time.sleep(1)
    for folder in (scratch, home):
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__" and not sys.stdin.read():
    _reap(*sys.argv[1:])
