"""Check the GPU path against the CPU, measure it against its peers, and train on SQuAD."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

from benchmarks.gpu import checks, throughput
from benchmarks.gpu.workload import NotRun, set_up
from benchmarks.support.squad import squad_parser
from qa_models import devices
from trainables.profiling.throughput import ThroughputWorkers
from trainables.system.process import release_gpu_memory

_PARTS, _FURTHER_PARTS = ["checks", "recipe", "paces"], ["packing", "compile"]


def _arguments(given: list[str] | None) -> argparse.Namespace:
    parser = squad_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS + _FURTHER_PARTS)
    parser.add_argument("--small", action="store_true", help="tiny readers on synthetic data")
    parser.add_argument(
        "--minutes", type=float, default=10, help="a part that would end later is left out"
    )
    arguments = parser.parse_args(given)
    arguments.parts = arguments.parts or _PARTS + (_FURTHER_PARTS if arguments.small else [])
    if arguments.small:
        arguments.train, arguments.test = "synthetic:train:600", "synthetic:test:60"
        arguments.vectors = None
    elif not torch.cuda.is_available():
        parser.error("torch sees no GPU. With --small, the same code runs on a CPU.")
    return arguments


def main(given: list[str] | None = None) -> int:
    """Prints a line for each part as it ends. After one that fails, the others still run."""
    arguments, began, failures = _arguments(given), time.monotonic(), []

    def left() -> float:
        return 60 * arguments.minutes - (time.monotonic() - began)

    def run(name: str, part: Callable[[], str], seconds: float = 20) -> None:
        try:
            if left() < seconds:
                raise NotRun("too little time is left; ask for this part alone, with --parts")
            status, finding = "ok", part()
        except NotRun as why:
            status, finding = "not run", str(why)
        except Exception as error:
            traceback.print_exc()
            status, finding = "FAILED", f"{type(error).__name__}: {error}".splitlines()[0]
            failures.append(name)
        release_gpu_memory()
        print(f"{time.monotonic() - began:4.0f} s  {status:7}  {name}: {finding}", flush=True)

    device, python = devices.device_name(devices.best_device()), sys.version.split()[0]
    print(f"{device}, {os.cpu_count()} cores, torch {torch.__version__}, Python {python}")
    counts = [1, 2] if arguments.small else [1, 2, 4, 8]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = stack.enter_context(ThroughputWorkers(patience=120))
        if "paces" in arguments.parts:
            workers.start(counts[-1])  # they import torch meanwhile
        workload = set_up(arguments.train, arguments.vectors, arguments.small, scratch)
        if "checks" in arguments.parts:
            for name in workload.readers:
                run(f"{name} against the CPU", partial(checks.against_the_cpu, workload, name))
            for check in (
                checks.float16,
                checks.fused_attention,
                checks.no_step_waits,
                checks.resuming,
                checks.out_of_memory,
                checks.memory_fraction,
                checks.two_processes,
            ):
                run(check.__name__.replace("_", " "), partial(check, workload))
        if "recipe" in arguments.parts:
            seconds = 1.5 if arguments.small else 180
            run(
                "the recipe",
                partial(throughput.recipe, workload, arguments.test, seconds),
                seconds + 30,
            )
        if "packing" in arguments.parts:
            run("gpus: auto", partial(throughput.packing, workload, workers, counts[-1]), 60)
        if "paces" in arguments.parts:
            for name in ("bidaf", "pretrained", "qanet"):
                part = partial(throughput.side_by_side, workload, workers, name, counts)
                run(f"{name}'s pace", part, 70)
        workers.close()
        if "compile" in arguments.parts:
            run("train.compile", lambda: throughput.compiling(workload, left() - 30), 120)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
