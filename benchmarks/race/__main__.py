"""How soon qatune has a model as good as the best of a stock search."""

import json
from pathlib import Path
from typing import Any

from benchmarks.race.sides import ours_as_good, stock_best
from benchmarks.race.stock import Mark
from benchmarks.support.processes import alone
from benchmarks.support.squad import data_overrides, squad_parser


def cached(path: Path, work: Any, *arguments: Any) -> Mark | None:
    """Run `work` in a new process, unless an earlier race has stored its result at `path`."""
    if not path.exists():
        path.write_text(json.dumps(alone(work, *arguments)))
    found = json.loads(path.read_text())
    return found and Mark(*found)


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--spec", default=str(Path(__file__).with_name("space.yaml")))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="which ones")
    parser.add_argument("--time", default="20m", help="each search's budget")
    parser.add_argument("--out", type=Path, default=Path("runs/race"), help="empty it to rerun")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    shared = data_overrides(given) | {
        "search.time": given.time,
        "search.concurrency": given.workers,
        "train.optimizer": "adamw",  # the textbook loop has no other
    }
    print("| Seed | Stock's best F1 | Stock | qatune | Sooner | By throughput | By search |")
    print("|---" * 7 + "|", flush=True)
    for seed in given.seeds:
        overrides = shared | {"search.seed": seed, "train.seed": seed}
        stock = cached(given.out / f"stock-{seed}.json", stock_best, given.spec, overrides)
        ours = cached(
            given.out / f"ours-{seed}.json", ours_as_good, given.spec, overrides, stock.f1
        )
        cells = [str(seed), f"{stock.f1:.1f}", f"{stock.seconds:.0f} s"]
        if ours:
            # The search's part is needing fewer examples. The rest is higher throughput.
            sooner, by_examples = stock.seconds / ours.seconds, stock.examples / ours.examples
            cells += [
                f"{ours.seconds:.0f} s",
                *(f"{x:.1f}" for x in (sooner, sooner / by_examples, by_examples)),
            ]
        print(f"| {' | '.join(cells + ['never'] * (7 - len(cells)))} |", flush=True)


if __name__ == "__main__":
    main()
