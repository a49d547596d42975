"""A lease that lets only one driver write a run: a file that it rewrites every two seconds.

At each heartbeat the driver also looks for a file that asks it to stop. Both work on any storage,
and from any machine that can write the run. Where the file system has locks, the driver holds one
too, so the next driver on that machine knows at once whether it is alive.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from pydantic import BaseModel, Field

from qa_models.dataset.file_lock import file_lock
from qa_models.errors import InputError
from trainables.storage import Folder, LocalFolder

_LEASE, _STOP, _LOCK = ".driver.json", ".stop.json", ".driver.lock"
_HEARTBEAT_SECONDS = 2.0
_EXPIRY_SECONDS = 20.0  # a driver that has not renewed its lease for this long is dead
_CLOCK_SKEW = 60.0
_LOCK_TRIES = 10  # a driver that has just ended may hold its lock a moment longer


class Holder(BaseModel):
    """The content of the lease file: which process holds it, and when it last renewed it."""

    id: str
    host: str
    pid: int = Field(gt=0, lt=2**31)
    renewed: float

    def is_dead(self) -> bool:
        if time.time() - self.renewed > _EXPIRY_SECONDS + _CLOCK_SKEW:
            return True
        try:
            if self.host == socket.gethostname():
                os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # alive, and owned by another user
            pass
        return False


class Lease:
    def __init__(self) -> None:
        self.stop_asked = False
        self.lost = False  # another driver has taken over, so nothing more may be written


def holder(folder: Folder) -> Holder | None:
    """The driver that holds the lease, or None if there is none or it is known to be dead."""
    found = _read(folder)
    return None if found is None or found.is_dead() else found


def ask_to_stop(folder: Folder) -> bool:
    """Ask the lease's holder to stop. Returns whether there is one."""
    if found := holder(folder):
        folder.write_json(_STOP, found.id)
    return found is not None


@contextmanager
def driving(folder: Folder) -> Iterator[Lease]:
    """Hold the folder's lease during the block. Raises `InputError` if another driver has it."""
    me = Holder(id=uuid.uuid4().hex, host=socket.gethostname(), pid=os.getpid(), renewed=0)
    lease, done = Lease(), threading.Event()

    def renew() -> None:
        folder.write_json(_LEASE, me.model_dump() | {"renewed": time.time()})

    def heartbeat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS) and not lease.lost:
            with suppress(OSError, ValueError):
                lease.stop_asked |= folder.has(_STOP) and folder.read_json(_STOP) == me.id
                lease.lost = (_read(folder) or me).id != me.id
                if not lease.lost:
                    renew()

    with ExitStack() as stack:
        locked = isinstance(folder, LocalFolder) and _lock(folder, stack)
        _wait_for_expiry(folder, me, locked)
        renew()
        if not locked:
            time.sleep(1)  # if two drivers start together, the one that wrote last keeps it
            if (found := _read(folder)) and found.id != me.id:
                raise _in_use_error(folder, found)
        thread = threading.Thread(target=heartbeat, daemon=True)
        thread.start()
        try:
            yield lease
        finally:
            done.set()
            thread.join()
            if not lease.lost:
                with suppress(OSError):
                    (folder / _STOP).delete()
                    (folder / _LEASE).delete()


@contextmanager
def removed_if_unused(folder: Folder) -> Iterator[None]:
    """If the block makes `folder` and fails with nothing in it but the lock, remove it again."""
    is_new = isinstance(folder, LocalFolder) and not folder.path.exists()
    try:
        yield
    except BaseException:
        if is_new and isinstance(folder, LocalFolder):
            with suppress(OSError), file_lock(folder.path / _LOCK, wait=False):
                if [path.name for path in folder.path.iterdir()] == [_LOCK]:
                    folder.delete()
        raise


def _lock(folder: LocalFolder, stack: ExitStack) -> bool:
    """Hold the folder's lock until `stack` closes. False if its file system has no locks."""
    for _ in range(_LOCK_TRIES):
        try:
            return stack.enter_context(file_lock(folder.path / _LOCK, wait=False))
        except BlockingIOError:
            time.sleep(0.05)
        except OSError as error:
            raise InputError(f"{folder}: cannot be written ({error.strerror}).") from None
    raise _in_use_error(folder, _read(folder))


def _wait_for_expiry(folder: Folder, me: Holder, locked: bool) -> None:
    """Wait until the previous driver's lease has expired. Raise if it renews the lease."""
    before = holder(folder)
    if before is None or (locked and before.host == me.host):
        return  # on one machine, holding the lock is proof enough
    deadline = time.monotonic() + _EXPIRY_SECONDS
    while time.monotonic() < deadline and (now := _read(folder)):
        if now != before:
            raise _in_use_error(folder, now)
        time.sleep(0.5)


def _read(folder: Folder) -> Holder | None:
    try:
        return Holder.model_validate_json(folder.read(_LEASE))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def _in_use_error(folder: Folder, by: Holder | None) -> InputError:
    who = f" (process {by.pid} on {by.host})" if by else ""
    return InputError(f"{folder}: another qatune is working on it{who}. Wait, or stop it.")
