"""A tiny reader that misbehaves as its setting `fault` says."""

import atexit
import ctypes
import os
import signal
import subprocess
import time
import traceback
from pathlib import Path

import torch
from torch import nn

from qa_models import Reader, WordEmbedding, WordReaderConfig

NAME = f"{__name__}:Misbehaving"
# For a search that goes on while a test waits for something else, and should leave it the cores.
SLEEPY = {"name": NAME, "fault": "dawdles", "seconds": 0.02}
leaked = []

if os.environ.get("MISBEHAVING_PRINTS"):
    print("printed by Python")
    ctypes.CDLL(None).puts(b"printed by C")
    atexit.register(print, "printed at exit")


def wait_for_ever():
    time.sleep(10**6)


def hold_the_gil():
    while True:
        ctypes.PyDLL(None).sleep(10**6)


def gpu_share():
    """Of the job that is being trained. Without a GPU, nothing else tells."""
    jobs = (frame.f_locals.get("job") for frame, _ in traceback.walk_stack(None))
    return next(filter(None, jobs)).gpus


class Misbehaving(Reader):
    class Config(WordReaderConfig):
        fault: str = "none"
        seconds: float = 0.0  # of each pause, where the fault is to be slow

    def __init__(self, config, vector_width):
        super().__init__()
        self.fault, self.seconds, self.steps = config.fault, config.seconds, 0
        self.embedding = WordEmbedding(config, vector_width, config.hidden_size)
        self.output = nn.Conv1d(config.hidden_size, 2, 5, padding="same")

    def train(self, mode=True):
        """Called as training or validation begins, and never in the driver."""
        if self.fault == "leaks" and not leaked:
            leaked.append(b"x" * 400 * 2**20)
        if self.fault == "leaves a trap":  # too small a leak to be seen, which others then die of
            leaked.append(self.fault)
        return super().train(mode)

    def to(self, device):
        """Called while a trial builds its model."""
        if self.fault == "hangs in building":
            wait_for_ever()
        return super().to(device)

    def forward(self, batch):
        if self.training:
            self.steps += 1
            self.misbehave_in_training()
        else:
            self.misbehave_in_validation()
        context, _ = self.embedding(batch)
        return self.output(context.mT * batch.context_mask[:, None]).mT

    def misbehave_in_training(self):
        if self.fault == "is slow":
            time.sleep(self.seconds * (self.steps == 1))
        if self.fault == "dawdles":
            time.sleep(self.seconds)
        if leaked and self.fault == "dies of a leak":
            os.kill(os.getpid(), signal.SIGKILL)
        if leaked and self.fault == "runs out of a leak":
            raise MemoryError
        if self.fault == "needs a whole GPU" and gpu_share() < 1:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if torch.cuda.is_initialized():
            raise RuntimeError("CUDA error: an earlier one has spoilt this process")
        if self.steps != 4:
            return
        match self.fault:
            case "hangs":
                print("about to hang")
                wait_for_ever()
            case "hangs in a program":
                program = subprocess.Popen(["sleep", "1000"])
                print(f"waiting for process {program.pid}")
                program.wait()
            case "holds the GIL":
                hold_the_gil()
            case "raises":
                raise ValueError("this config is no good")
            case "opens a missing file":
                Path("no such file").read_text()
            case "crashes":
                ctypes.string_at(0)
            case "loses its worker once" if not Path("worker lost").exists():
                Path("worker lost").touch()
                os.kill(os.getppid(), signal.SIGKILL)
                wait_for_ever()
            case "fills its node once" if not Path("node filled").exists():
                Path("node filled").touch()
                while not Path("waited").exists():
                    time.sleep(0.1)
                for _ in range(32):
                    leaked.append(b"x" * 2**28)
                    time.sleep(0.1)
                wait_for_ever()
            case "waits for that once" if not Path("waited").exists():
                Path("waited").touch()
                wait_for_ever()
            case "rank 1 raises" if torch.distributed.get_rank() == 1:
                raise ValueError("this rank is no good")
            case "rank 1 is killed" if torch.distributed.get_rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            case "spoils CUDA":
                torch.cuda.is_initialized = lambda: True
                raise RuntimeError("CUDA error: an illegal memory access was encountered")

    def misbehave_in_validation(self):
        if self.fault == "hangs in validation":
            wait_for_ever()
        if self.fault == "validates slowly":
            time.sleep(self.seconds)
