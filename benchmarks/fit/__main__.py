"""Test F1 at equal wall time: `fit`, one default training, and a stock search with retraining."""

import argparse
import json
from itertools import product
from pathlib import Path
from statistics import fmean

import qatune
from benchmarks.fit import sides
from benchmarks.support.processes import alone
from cluster.spec.settings import parse_duration
from search_spaces.overrides import read_overrides

_SIDES = {"fit": sides.fit, "default": sides.default, "stock": sides.stock}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", help="it needs test data")
    parser.add_argument("--time", type=parse_duration, required=True, help="of each side")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--best", metavar="SPEC", help="a known config, trained for the whole time")
    parser.add_argument("--sides", nargs="+", choices=_SIDES, default=list(_SIDES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), help="which ones")
    parser.add_argument("--out", type=Path, required=True, help="empty it to rerun")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    shared = {key: node.plain() for key, node in read_overrides(given.set)}
    runs = {name: (_SIDES[name], given.spec) for name in given.sides}
    runs |= {"best known": (sides.default, given.best)} if given.best else {}
    for spec in {spec for _, spec in runs.values()}:
        qatune.check(spec, shared)  # so that no side pays for downloads, or for preparing the data

    # The sides take turns, so that a machine whose speed drifts favours none.
    outcomes = {name: list[sides.Outcome]() for name in runs}
    for seed, (name, (work, spec)) in product(given.seeds, runs.items()):
        if not (path := given.out / f"{name.replace(' ', '-')}-{seed}.json").exists():
            overrides = shared | {"search.seed": seed, "train.seed": seed}
            path.write_text(json.dumps(alone(work, spec, overrides, given.time)))
        outcomes[name].append(json.loads(path.read_text()))

    print("| Side | Mean test F1 | By seed | Seconds |\n|---|---|---|---|")
    for name, found in outcomes.items():
        scores, seconds = zip(*found, strict=True)
        by_seed = ", ".join(f"{f1:.1f}" for f1 in scores)
        times = ", ".join(f"{each:.0f}" for each in seconds)
        print(f"| {name} | {fmean(scores):.1f} | {by_seed} | {times} |")


if __name__ == "__main__":
    main()
