"""A lock that the system frees when its holder dies, on the file systems that have such locks."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def file_lock(path: Path, wait: bool) -> Iterator[bool]:
    """Yields whether it holds the lock. Unless it may `wait`, a taken one is a `BlockingIOError`.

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
