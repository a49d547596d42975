"""One driver at a time, also on a file system without locks."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from cluster.run import lease
from qa_models.errors import InputError
from trainables.storage import open_folder

HOLDER = """
import errno, fcntl, sys
from cluster.run import lease
from trainables.storage import open_folder

def flock(descriptor, operation):
    raise OSError(int(sys.argv[2]), "no locks here")

if int(sys.argv[2]):
    fcntl.flock = flock
lease._HEARTBEAT_SECONDS = 0.1
with lease.driving(open_folder(sys.argv[1])):
    print("driving", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("code", [0, errno.ENOSYS, errno.ENOLCK], ids=["locks", "Lustre", "NFS"])
def test_a_live_driver_keeps_others_out_and_a_killed_one_does_not(tmp_path, monkeypatch, code):
    def flock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    if code:
        monkeypatch.setattr("fcntl.flock", flock)
    folder, line = open_folder(tmp_path), [sys.executable, "-c", HOLDER, tmp_path, str(code)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"driving\n"
        with pytest.raises(InputError, match=f"process {first.pid} "), lease.driving(folder):
            pass
        first.send_signal(signal.SIGKILL)
    with lease.driving(folder):
        assert lease.holder(folder).pid == os.getpid()
    assert lease.holder(folder) is None
