"""A training's checkpoints: a folder each, which counts once its checksummed manifest is there."""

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
from trainables.training.multi_seed import MultiSeedTrainer
from trainables.training.trainer import Trainer

_MANIFEST = "manifest.json"
_KEPT = 2
_SAVING_SHARE = 0.02
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 3.0, 60.0


def save(training: Trainer | MultiSeedTrainer, folder: Folder) -> None:
    _write(*training.snapshot(), folder)


def _write(tensors: dict[str, Tensor], state: dict[str, Any], folder: Folder) -> float:
    """Write a checkpoint, then delete those before the previous one. Returns the seconds it took.

    Its name is its step and a random tag, so a straggler from a killed attempt overwrites nothing.
    """
    began, progress = time.perf_counter(), state["progress"]
    files = {"state.safetensors": safetensors.torch.save(tensors)}
    tensors.clear()  # so that their memory is free while the files travel
    files["state.json"] = json.dumps(state).encode()
    name = f"{progress['step']:010d}-{len(progress['evaluations']):03d}-{uuid.uuid4().hex[:8]}"
    for file, content in files.items():
        (folder / name).write(file, content)
    (folder / name).write_json(_MANIFEST, {file: _digest(data) for file, data in files.items()})
    keep_newest(folder, _KEPT, up_to=name)
    return time.perf_counter() - began


def keep_newest(folder: Folder, count: int, up_to: str = "~") -> None:
    """Delete all that is older than the `count` newest whole checkpoints up to a name."""
    whole = [name for name in folder.names() if name <= up_to and (folder / name).has(_MANIFEST)]
    for name in folder.names():
        if len(whole) >= count and name < whole[-count]:
            (folder / name).delete()


def restore(training: Trainer | MultiSeedTrainer, folder: Folder) -> bool:
    """Continue from the newest checkpoint that is whole, if any is.

    Damaged ones are deleted on the way: `keep_newest` would keep them in place of their repeats.
    """
    heartbeat.rest()
    for name in reversed(folder.names()):
        if not (folder / name).has(_MANIFEST):
            continue
        if files := _read(folder / name):
            tensors = safetensors.torch.load(files["state.safetensors"])
            heartbeat.beat("building")
            training.restore(tensors, json.loads(files["state.json"]))
            return True
        (folder / name).delete()
    return False


def has_whole(folder: Folder) -> bool:
    return any(_read(folder / name) for name in reversed(folder.names()))


def _read(checkpoint: Folder) -> dict[str, bytes] | None:
    try:
        manifest = checkpoint.read_json(_MANIFEST)
        files = {file: checkpoint.read(file) for file in ("state.safetensors", "state.json")}
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return files if manifest == {file: _digest(data) for file, data in files.items()} else None


def train_with_checkpoints(training: Trainer | MultiSeedTrainer, folder: Folder) -> Iterator[None]:
    """Run a training to its end, and yield after each piece of it.

    A piece ends at a rung, or after a few seconds: more where saving is slow. Its checkpoint is
    written while the next piece trains, and is left out if the one before is still on its way.
    Only that of a rung is waited for, since the trial may go on elsewhere as soon as it has scores.
    """
    seconds, writing = _MIN_INTERVAL_SECONDS, None
    with ThreadPoolExecutor(1, "checkpoints") as writer:
        while training.progress.state == "running":
            scored = len(training.progress.evaluations)
            training.advance(seconds)
            heartbeat.rest()
            settles = len(training.progress.evaluations) > scored or training.progress.broken
            if writing and (settles or writing.done()):
                seconds, writing = _piece_seconds(writing), None
            if not writing and not training.progress.broken:
                writing = writer.submit(_write, *training.snapshot(), folder)
            if writing and settles:
                seconds, writing = _piece_seconds(writing), None
            yield


def _piece_seconds(writing: Future[float]) -> float:
    """Waits for the checkpoint, and raises whatever kept it from being written."""
    return min(max(writing.result() / _SAVING_SHARE, _MIN_INTERVAL_SECONDS), _MAX_INTERVAL_SECONDS)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
