"""Replay qatune's policy and its peers over a table of recorded curves."""

import argparse
from pathlib import Path

from benchmarks.record_curves import CURVES
from benchmarks.replay import contest, summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=[path.stem for path in CURVES.glob("*.yaml")])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--workers", type=int, nargs="+", default=contest.WORKERS, help="simulated")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/replay"), help="empty it to rerun")
    parser.add_argument("--picture", type=Path)
    given = parser.parse_args()
    table = contest.load_table(given.table)
    results = contest.hold(given.table, given.seeds, given.workers, given.out, given.processes)
    print(
        f"The best F1 is {table.best:.1f}, and the top 5% start at {table.top:.1f}. Left out, a "
        f"config's final F1 correlates {table.fidelity:.2f} with its interpolation, as fitted.\n"
    )
    print(summary.tables(results))
    if given.picture:
        summary.draw(results, table, given.picture)


if __name__ == "__main__":
    main()
