"""A training's checkpoints: a folder each, which counts once its checksummed manifest is there."""

import hashlib
import json
import time
import uuid
from collections.abc import Iterator

import safetensors.torch

from trainables import pulse
from trainables.storage import Folder
from trainables.training import Training

_MANIFEST = "manifest.json"
_KEPT = 2
_SAVING_SHARE = 0.02
_SHORTEST_PIECE, _LONGEST_PIECE = 3.0, 60.0


def save(training: Training, folder: Folder) -> None:
    """Write a checkpoint, then delete those before the previous one.

    Its name is its step and a random tag, so a straggler from a killed attempt overwrites nothing.
    """
    tensors, state = training.snapshot()
    pulse.rest()
    files = {"state.safetensors": safetensors.torch.save(tensors)}
    files["state.json"] = json.dumps(state).encode()
    progress = training.progress
    name = f"{progress.step:010d}-{len(progress.evaluations):03d}-{uuid.uuid4().hex[:8]}"
    for file, content in files.items():
        (folder / name).write(file, content)
    (folder / name).write_json(_MANIFEST, {file: _digest(data) for file, data in files.items()})
    keep_newest(folder, _KEPT, up_to=name)


def keep_newest(folder: Folder, count: int, up_to: str = "~") -> None:
    """Delete all that is older than the `count` newest whole checkpoints up to a name."""
    whole = [name for name in folder.names() if name <= up_to and (folder / name).has(_MANIFEST)]
    for name in folder.names():
        if len(whole) >= count and name < whole[-count]:
            (folder / name).delete()


def restore(training: Training, folder: Folder) -> bool:
    """Continue from the newest checkpoint that is whole, if any is.

    Damaged ones are deleted on the way: `keep_newest` would keep them in place of their repeats.
    """
    pulse.rest()
    for name in reversed(folder.names()):
        if not (folder / name).has(_MANIFEST):
            continue
        if files := _read(folder / name):
            tensors = safetensors.torch.load(files["state.safetensors"])
            pulse.beat("building")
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


def in_pieces(training: Training, folder: Folder) -> Iterator[None]:
    """Run a training to its end, saving and yielding after each piece.

    A piece ends at a rung, or after a few seconds: more where saving is slow, so that it stays a
    small share of the time.
    """
    seconds = _SHORTEST_PIECE
    while training.progress.state == "running":
        training.advance(seconds)
        if training.progress.state in ("running", "completed"):
            began = time.perf_counter()
            save(training, folder)
            seconds = (time.perf_counter() - began) / _SAVING_SHARE
            seconds = min(max(seconds, _SHORTEST_PIECE), _LONGEST_PIECE)
        yield


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
