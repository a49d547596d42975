"""An advisory file lock (flock), which the operating system releases if its holder dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path, wait: bool) -> Iterator[bool]:
    """Lock `path`, and yield whether the file system supports locks.

    Without `wait`, raises `BlockingIOError` if another process holds the lock.

    Lustre and NFS can be mounted without locks. The block then runs unlocked, and must be safe in
    another way. A marker file is no substitute, since it would outlive a holder that is killed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    try:
        yield _acquire(descriptor, wait)
    finally:
        os.close(descriptor)


def _acquire(descriptor: int, wait: bool) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # ENOSYS, ENOLCK or EOPNOTSUPP, according to the file system
        return False
    return True
