"""Save and restore checkpoints. Each is a folder, valid once its manifest of checksums exists."""

import hashlib
import json
import time
import uuid
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from typing import Any

import safetensors.torch
from torch import Tensor

from trainables.storage import Folder
from trainables.system import heartbeat
from trainables.training.multi_trainer import MultiTrainer, Snapshot
from trainables.training.trainer import Trainer

_MANIFEST, _STATE = "manifest.json", "state.json"
_SHARD_BYTES = 64 * 2**20  # serialising takes twice a shard's size in memory
_CHECKPOINTS_KEPT = 2
_TARGET_SAVING_SHARE = 0.02  # of the time; it sets the interval between checkpoints
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 3.0, 300.0
_MAX_REPORT_SECONDS = 5.0
_PARAMETERS_PER_SECOND = 2e7  # how fast a checkpoint is saved, until one has been timed


def save(trainer: Trainer | MultiTrainer, folder: Folder) -> None:
    _write(*trainer.snapshot(), folder)


def _write(tensors: dict[str, Tensor], state: dict[str, Any], folder: Folder) -> float:
    """Write a checkpoint, then delete those before the previous one. Returns the seconds it took.

    Its name is its step and a random tag, so a straggler from a killed attempt overwrites nothing.
    """
    began, progress = time.perf_counter(), state["progress"]
    name = f"{progress['step']:010d}-{len(progress['evaluations']):03d}-{uuid.uuid4().hex[:8]}"
    manifest = {}
    for file, content in serialised(tensors, state):
        (folder / name).write(file, content)
        manifest[file] = _digest(content)
    (folder / name).write_json(_MANIFEST, manifest)
    keep_newest(folder, _CHECKPOINTS_KEPT, up_to=name)
    return time.perf_counter() - began


def serialised(tensors: dict[str, Tensor], state: dict[str, Any]) -> Generator[tuple[str, bytes]]:
    """A checkpoint's files, one at a time. It empties `tensors`, to free their memory early."""
    for number in count():
        shard, size = {}, 0
        while tensors and size < _SHARD_BYTES:
            key, shard[key] = tensors.popitem()
            size += shard[key].nbytes
        yield _shard_name(number), safetensors.torch.save(shard)
        if not tensors:
            break
    yield _STATE, json.dumps(state).encode()


def _shard_name(number: int) -> str:
    return f"state-{number}.safetensors" if number else "state.safetensors"


def keep_newest(folder: Folder, kept: int, up_to: str = "~") -> None:
    """Delete all that is older than the `kept` newest complete checkpoints up to a name."""
    complete = [name for name in folder.names() if name <= up_to and (folder / name).has(_MANIFEST)]
    for name in folder.names():
        if len(complete) >= kept and name < complete[-kept]:
            (folder / name).delete()


def restore(trainer: Trainer | MultiTrainer, folder: Folder) -> bool:
    """Load the newest valid checkpoint. Returns whether there was one."""
    if found := read_newest(folder):
        heartbeat.beat("building")
        trainer.restore(*found)
    return found is not None


def read_newest(folder: Folder) -> Snapshot | None:
    """The newest valid checkpoint.

    Damaged ones are deleted on the way, or `keep_newest` would keep them instead of their
    replacements.
    """
    heartbeat.pause()
    for name in reversed(folder.names()):
        if not (folder / name).has(_MANIFEST):
            continue
        if found := _read(folder / name):
            return found
        (folder / name).delete()
    return None


def has_whole(folder: Folder) -> bool:
    return any(_read(folder / name) for name in reversed(folder.names()))


def _read(checkpoint: Folder) -> Snapshot | None:
    """None if a file is missing or fails its checksum."""

    def checked(file: str) -> bytes:
        if _digest(content := checkpoint.read(file)) != manifest[file]:
            raise ValueError(file)
        return content

    try:
        manifest, tensors = checkpoint.read_json(_MANIFEST), dict[str, Tensor]()
        for number in range(max(1, len(manifest) - 1)):
            tensors |= safetensors.torch.load(checked(_shard_name(number)))
        return tensors, json.loads(checked(_STATE))
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return None


def train_with_checkpoints(trainer: Trainer | MultiTrainer, folder: Folder) -> Iterator[None]:
    """Train to the end. It yields at each rung, and every few seconds.

    Checkpoints are a few seconds apart: more where saving is slow. Each is written in the
    background, and is put off while the previous one is being written. Only a rung's checkpoint is
    waited for, since the trial may resume elsewhere as soon as it has scores.
    """
    interval = _interval(trainer.progress.parameters / _PARAMETERS_PER_SECOND)
    writing: Future[float] | None = None
    unsaved = 0.0  # seconds of training
    with ThreadPoolExecutor(1, "checkpoints") as writer:
        while trainer.progress.state == "running":
            scored, seconds = len(trainer.progress.evaluations), min(interval, _MAX_REPORT_SECONDS)
            trainer.advance(seconds)
            heartbeat.pause()
            unsaved += seconds
            must_wait = len(trainer.progress.evaluations) > scored or trainer.progress.broken
            is_due = must_wait or unsaved >= interval
            if writing and (must_wait or writing.done()):
                interval, writing = _interval(writing.result()), None
            if is_due and not writing and not trainer.progress.broken:
                writing, unsaved = writer.submit(_write, *trainer.snapshot(), folder), 0.0
            if writing and must_wait:
                interval, writing = _interval(writing.result()), None
            yield


def _interval(saving_seconds: float) -> float:
    wanted = saving_seconds / _TARGET_SAVING_SHARE
    return min(max(wanted, _MIN_INTERVAL_SECONDS), _MAX_INTERVAL_SECONDS)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
