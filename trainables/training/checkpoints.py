"""Save and restore checkpoints. Each is a folder, valid once its manifest of checksums exists."""

import hashlib
import json
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import safetensors.torch
from torch import Tensor

from trainables.storage import Folder
from trainables.system import heartbeat
from trainables.training.multi_trainer import MultiTrainer, Snapshot
from trainables.training.trainer import Trainer

_MANIFEST = "manifest.json"
_CHECKPOINTS_KEPT = 2
_TARGET_SAVING_SHARE = 0.02  # of the time; it sets the interval between checkpoints
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 3.0, 60.0


def save(trainer: Trainer | MultiTrainer, folder: Folder) -> None:
    _write(*trainer.snapshot(), folder)


def _write(tensors: dict[str, Tensor], state: dict[str, Any], folder: Folder) -> float:
    """Write a checkpoint, then delete those before the previous one. Returns the seconds it took.

    Its name is its step and a random tag, so a straggler from a killed attempt overwrites nothing.
    """
    began, progress = time.perf_counter(), state["progress"]
    files = {"state.safetensors": safetensors.torch.save(tensors)}
    tensors.clear()  # so that their memory is free while the files are written
    files["state.json"] = json.dumps(state).encode()
    name = f"{progress['step']:010d}-{len(progress['evaluations']):03d}-{uuid.uuid4().hex[:8]}"
    for file, content in files.items():
        (folder / name).write(file, content)
    (folder / name).write_json(_MANIFEST, {file: _digest(data) for file, data in files.items()})
    keep_newest(folder, _CHECKPOINTS_KEPT, up_to=name)
    return time.perf_counter() - began


def keep_newest(folder: Folder, count: int, up_to: str = "~") -> None:
    """Delete all that is older than the `count` newest complete checkpoints up to a name."""
    complete = [name for name in folder.names() if name <= up_to and (folder / name).has(_MANIFEST)]
    for name in folder.names():
        if len(complete) >= count and name < complete[-count]:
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
        if files := _read(folder / name):
            return safetensors.torch.load(files["state.safetensors"]), json.loads(
                files["state.json"]
            )
        (folder / name).delete()
    return None


def has_whole(folder: Folder) -> bool:
    return any(_read(folder / name) for name in reversed(folder.names()))


def _read(checkpoint: Folder) -> dict[str, bytes] | None:
    """A checkpoint's files; None if they are missing or fail their checksums."""
    try:
        manifest = checkpoint.read_json(_MANIFEST)
        files = {file: checkpoint.read(file) for file in ("state.safetensors", "state.json")}
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return files if manifest == {file: _digest(data) for file, data in files.items()} else None


def train_with_checkpoints(trainer: Trainer | MultiTrainer, folder: Folder) -> Iterator[None]:
    """Train to the end, with a checkpoint and a yield after each interval.

    An interval ends at a rung, or after a few seconds: more where saving is slow. Its checkpoint is
    written in the background, and is skipped if the previous one is still being written. Only a
    rung's checkpoint is waited for, since the trial may resume elsewhere as soon as it has scores.
    """
    seconds, writing = _MIN_INTERVAL_SECONDS, None
    with ThreadPoolExecutor(1, "checkpoints") as writer:
        while trainer.progress.state == "running":
            scored = len(trainer.progress.evaluations)
            trainer.advance(seconds)
            heartbeat.pause()
            must_wait = len(trainer.progress.evaluations) > scored or trainer.progress.broken
            if writing and (must_wait or writing.done()):
                seconds, writing = _next_interval(writing), None
            if not writing and not trainer.progress.broken:
                writing = writer.submit(_write, *trainer.snapshot(), folder)
            if writing and must_wait:
                seconds, writing = _next_interval(writing), None
            yield


def _next_interval(writing: Future[float]) -> float:
    """Wait for a checkpoint, raising any write error, and return the next interval's length."""
    return min(
        max(writing.result() / _TARGET_SAVING_SHARE, _MIN_INTERVAL_SECONDS), _MAX_INTERVAL_SECONDS
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
