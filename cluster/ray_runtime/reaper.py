"""Clears a private Ray away if its driver is killed. Ray's agents would stay for over a minute.

It runs as a process of its own, and learns of the driver's end when its standard input closes.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_RAYS_PROGRAMS = ("ray", "gcs_server", "python")
_SWEEPS = 5  # a second apart, for processes that were only just starting
# With -I -S the reaper runs no start-up code of the user's, and sees only the standard library. So
# it is given the folder of the psutil that the driver has imported, which may be Ray's own copy.
_BOOTSTRAP = """
import runpy, sys
sys.path.append(sys.argv.pop(1))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@contextmanager
def reaping(scratch: str, home: Path) -> Iterator[None]:
    """`scratch` is the folder of that Ray's logs, by which its processes are known."""
    psutil_folder = str(Path(psutil.__file__).parent.parent)
    line = [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, psutil_folder, __file__]
    line += [os.path.realpath(scratch), str(home)]
    quiet = subprocess.DEVNULL
    reaper = subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    try:
        yield
    finally:
        reaper.communicate(b"the driver has cleared up")


def _logs_into(process: psutil.Process, scratch: str) -> bool:
    if not process.name().startswith(_RAYS_PROGRAMS):
        return False
    return any(Path(file.path).is_relative_to(scratch) for file in process.open_files())


def _reap(scratch: str, home: str) -> None:
    for _ in range(_SWEEPS):
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if _logs_into(process, scratch):
                    process.kill()
        time.sleep(1)
    for folder in (scratch, home):
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__" and not sys.stdin.read():
    _reap(*sys.argv[1:])
