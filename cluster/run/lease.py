"""Only one driver may write a run. It holds a lease: a file that it rewrites every two seconds.

Each time, it also looks for a file that asks it to stop. So both work on any storage, and from any
machine that can write the run.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout
from pydantic import BaseModel

from qa_models.errors import InputError
from trainables.storage import Folder, LocalFolder

_LEASE, _STOP, _LOCK = ".driver.json", ".stop.json", ".driver.lock"
_BEAT_SECONDS = 2.0
_SILENT_SECONDS = 20.0  # a driver that has not renewed its lease for this long is dead
_CLOCK_SKEW = 60.0


class Holder(BaseModel):
    id: str
    host: str
    pid: int
    renewed: float

    def surely_gone(self) -> bool:
        if time.time() - self.renewed > _SILENT_SECONDS + _CLOCK_SKEW:
            return True
        try:
            if self.host == socket.gethostname():
                os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # it lives, as another user's
            pass
        return False


class Lease:
    def __init__(self) -> None:
        self.stop_asked = False
        self.lost = False  # another driver has taken over, so nothing more may be written


def holder(folder: Folder) -> Holder | None:
    """The driver that is working on a folder, as far as can be told without waiting."""
    found = _read(folder)
    return None if found is None or found.surely_gone() else found


def ask_to_stop(folder: Folder) -> bool:
    """Returns whether there is a driver to ask."""
    if found := holder(folder):
        folder.write_json(_STOP, found.id)
    return found is not None


@contextmanager
def locked(folder: LocalFolder) -> Iterator[None]:
    """Hold a folder's lock. The system frees it when its holder dies, however that happens."""
    lock = FileLock(folder.path / _LOCK, timeout=0.5)
    try:
        lock.acquire()
    except Timeout:
        raise _taken(folder, _read(folder)) from None
    except NotImplementedError:  # a cluster file system without locks; the lease still holds
        pass
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}).") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def driving(folder: Folder) -> Iterator[Lease]:
    me = Holder(id=uuid.uuid4().hex, host=socket.gethostname(), pid=os.getpid(), renewed=0)
    lease, done = Lease(), threading.Event()

    def renew() -> None:
        folder.write_json(_LEASE, me.model_dump() | {"renewed": time.time()})

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS) and not lease.lost:
            with suppress(OSError, ValueError):
                lease.stop_asked |= folder.has(_STOP) and folder.read_json(_STOP) == me.id
                lease.lost = (_read(folder) or me).id != me.id
                if not lease.lost:
                    renew()

    with ExitStack() as stack:
        if isinstance(folder, LocalFolder):
            stack.enter_context(locked(folder))
        _outwait(folder, me)
        renew()
        if not isinstance(folder, LocalFolder):
            time.sleep(1)  # if two drivers start together, the one that wrote last keeps it
            if (found := _read(folder)) and found.id != me.id:
                raise _taken(folder, found)
        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield lease
        finally:
            done.set()
            thread.join()
            with suppress(OSError):
                for name in () if lease.lost else (_STOP, _LEASE):
                    (folder / name).delete()


def _outwait(folder: Folder, me: Holder) -> None:
    """Return once the last driver is known to be dead. Refuse as soon as it shows life."""
    before = holder(folder)
    if before is None or (isinstance(folder, LocalFolder) and before.host == me.host):
        return  # on one machine, holding the lock is proof enough
    deadline = time.monotonic() + _SILENT_SECONDS
    while time.monotonic() < deadline and (now := _read(folder)):
        if now != before:
            raise _taken(folder, now)
        time.sleep(0.5)


def _read(folder: Folder) -> Holder | None:
    try:
        return Holder.model_validate_json(folder.read(_LEASE))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def _taken(folder: Folder, by: Holder | None) -> InputError:
    who = f" (process {by.pid} on {by.host})" if by else ""
    return InputError(f"{folder}: another qatune is working on it{who}. Wait, or stop it.")
