"""Replay qatune's real driver and its peers over a table of recorded curves."""

import argparse
from pathlib import Path

from benchmarks.replay import comparison, summary
from benchmarks.replay.table import seed_deviation

_OUTSIDE = ("lcbench", "taskset")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "table",
        help=f"one in benchmarks/curves/, {comparison.POOLED} for those pooled, or {_OUTSIDE}",
    )
    parser.add_argument("--curves", type=Path, help="the folder of the outside tables")
    parser.add_argument("--part", choices=("design", "report"), default="report", help="of those")
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--slow-seeds", type=int, default=0, help="for CQR and PriorBand")
    parser.add_argument(
        "--fewer",
        nargs=2,
        action="append",
        default=[],
        metavar=("TEXT", "SEEDS"),
        help="for the policies with TEXT in their name",
    )
    parser.add_argument(
        "--workers", type=int, nargs="+", default=comparison.WORKERS, help="simulated"
    )
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/replay"), help="empty it to rerun")
    parser.add_argument("--picture", type=Path)
    given = parser.parse_args()
    if (given.table in _OUTSIDE) != bool(given.curves):
        parser.error(f"--curves goes with {' and '.join(_OUTSIDE)}, and with no other table")
    benchmark = comparison.Benchmark(given.table, given.curves, given.part)
    slow = comparison.SLOW_PEERS | comparison.SLOW_INFORMED_PEERS
    seeds = {
        name: given.slow_seeds if name in slow else given.seeds
        for name in comparison.policies(benchmark)
    }
    for text, count in given.fewer:
        seeds |= {name: min(int(count), seeds[name]) for name in seeds if text in name}
    results = comparison.replay_all(benchmark, seeds, given.workers, given.out, given.processes)
    if not given.curves and given.table != comparison.POOLED:
        table = comparison.load_table(given.table)
        print(
            f"F1 ranges from {table.worst:.1f} to {table.best:.1f}, and the top 5% start at "
            f"{table.top:.1f}. Left out, a config's final F1 correlates {table.fidelity:.2f} with "
            "its interpolation.\n"
        )
        if deviation := seed_deviation(given.table):
            print(f"A config's test F1 has a deviation of {deviation:.1f} over seeds.\n")
    print(summary.tables(results))
    if given.picture:
        summary.draw(results, given.picture)


if __name__ == "__main__":
    main()
