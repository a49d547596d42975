"""Run a search and then `fit` on two hosts and a mock S3, inject random faults, and check the runs.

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
from itertools import count
from pathlib import Path

from benchmarks.kills import checks
from benchmarks.kills.faults import FAULTS, draw
from benchmarks.kills.site import Site

_NAMESPACES = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=240, help="during the search")
    parser.add_argument("--fit-faults", type=int, default=60, help="during runs of `fit`")
    parser.add_argument("--kinds", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="KIND")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    parser.add_argument("--confined", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.confined:
        # The shell is the namespace's first process, and collects the orphans of killed ones.
        again = [sys.executable, "-m", __package__, *sys.argv[1:], "--confined"]
        os.execvp("unshare", ["unshare", *_NAMESPACES, "bash", "-c", '"$@"; exit $?', "-", *again])

    rng, began = random.Random(arguments.seed), time.monotonic()
    in_search = draw(arguments.faults, arguments.kinds, rng)
    kinds = [kind for kind in arguments.kinds if not FAULTS[kind].needs_new_config]
    in_fit = draw(arguments.fit_faults, kinds, rng)
    numbers = count(1)

    def inject(site: Site, kinds: list[str]) -> None:
        site.await_progress()
        for kind in kinds:
            seconds = time.monotonic() - began
            print(f"[{seconds:4.0f}s] fault {next(numbers)}: {kind}", file=sys.stderr)
            FAULTS[kind].inject(site, rng)

    with (
        tempfile.TemporaryDirectory(prefix="k", dir="/tmp") as scratch,
        Site(Path(scratch), arguments.keep or Path(scratch, "logs")) as site,
    ):
        inject(site, in_search)
        site.finish_search()
        if in_fit:
            site.begin_fit()
            inject(site, in_fit)
            site.finish_fit()
        figures = {"faults": dict(Counter(in_search + in_fit).most_common())} | checks.check(site)
    print(json.dumps(figures | {"seconds": round(time.monotonic() - began)}, indent=1))
    if figures["failed"]:
        sys.exit("\n".join(figures["failed"]))


if __name__ == "__main__":
    main()
