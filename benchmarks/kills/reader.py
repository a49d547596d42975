"""A tiny reader whose configs can be made to misbehave while a search runs.

A fault is ordered by a file in `orders/`. The next new config takes that file as its entry in
`fates/`, and misbehaves so whenever and wherever it is trained.
"""

import time
import uuid
from contextlib import suppress
from pathlib import Path

import torch

from tests.support.misbehaving import Misbehaving

NAME = f"{__name__}:Fated"
SOUND = "none"


def order(folder: Path, fault: str) -> None:
    """Queue a fault for the next new config."""
    draft = folder / uuid.uuid4().hex
    draft.write_text(fault)
    draft.rename(folder / "orders" / draft.name)


def fate(folder: Path, tag: int) -> str:
    """The fault of the config with this tag. A new config takes a queued fault, if there is one."""
    entry = folder / "fates" / str(tag)
    for waiting in (folder / "orders").iterdir():
        if not entry.exists():
            with suppress(FileNotFoundError):  # another trial was faster
                waiting.rename(entry)
    entry.touch()
    return entry.read_text() or SOUND


class Fated(Misbehaving):
    class Config(Misbehaving.Config):
        folder: str = ""
        tag: int = 0  # tells configs apart

    def __init__(self, config: Config, vector_width: int) -> None:
        super().__init__(config, vector_width)
        self.folder, self.tag = Path(config.folder), config.tag

    def to(self, device: torch.device) -> "Fated":
        self.fault = fate(self.folder, self.tag)
        return super().to(device)

    def misbehave_in_training(self) -> None:
        time.sleep(self.seconds)  # so that trials last, and leave the processor to Ray
        super().misbehave_in_training()
