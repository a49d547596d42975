"""Run a search on two hosts and a mock S3, inject random faults, and check the final run.

It needs root and Linux. It runs in namespaces of its own, so it reaches no other machine and can
signal no process that it did not start.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.kills import checks
from benchmarks.kills.faults import FAULTS, draw
from benchmarks.kills.site import Site

_NAMESPACES = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    parser.add_argument("--confined", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.confined:
        # The shell is the namespace's first process, and collects the orphans of killed ones.
        again = [sys.executable, "-m", __package__, *sys.argv[1:], "--confined"]
        os.execvp("unshare", ["unshare", *_NAMESPACES, "bash", "-c", '"$@"; exit $?', "-", *again])

    rng, began = random.Random(arguments.seed), time.monotonic()
    kinds = draw(arguments.faults, rng)
    with (
        tempfile.TemporaryDirectory(prefix="k", dir="/tmp") as scratch,
        Site(Path(scratch), arguments.keep or Path(scratch, "logs")) as site,
    ):
        site.await_progress()
        for number, kind in enumerate(kinds, 1):
            print(f"[{time.monotonic() - began:4.0f}s] fault {number}: {kind}", file=sys.stderr)
            FAULTS[kind].inject(site, rng)
        run = site.finish()
        figures = {"faults": dict(Counter(kinds).most_common())} | checks.check(site, run)
    print(json.dumps(figures | {"seconds": round(time.monotonic() - began)}, indent=1))


if __name__ == "__main__":
    main()
