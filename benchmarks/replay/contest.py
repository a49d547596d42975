"""Every policy against every seed, budget and number of workers."""

import json
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.replay import peers
from benchmarks.replay.clock import Outcome, Player, play
from benchmarks.replay.ours import Ours
from benchmarks.replay.table import Table

BUDGETS = (4, 8, 16, 32)  # in full trainings, for each 8 workers where there are more
WORKERS = (1, 8, 64)
OURS, STOCK = "qatune", "OptunaSearch and ASHAScheduler"


class Entry(NamedTuple):
    make: Callable[..., Player]
    knows_budget: bool  # or else one replay serves all budgets
    workers: tuple[int, ...] = WORKERS


PEERS = {
    "Random search": Entry(peers.RandomSearch, False),
    STOCK: Entry(peers.Stock, False),
    "Random and ASHAScheduler": Entry(peers.RandomAsha, False),
    "TPE and HyperbandPruner": Entry(peers.Hyperband, False),
    "Top few after a short rung": Entry(peers.TopFew, True),
}


def _stock_with_recipes(table: Table, seed: int) -> Player:
    ours = Ours(table, seed, table.training_seconds)
    recipes = [ours.start().handle.config for _ in table.spec.space.variants]
    return peers.Stock(table, seed, recipes)


# These show where a difference comes from.
VARIANTS = {
    "Stock, given qatune's recipes to try first": Entry(_stock_with_recipes, False, (1, 8)),
    "qatune with `sampler: random`": Entry(partial(Ours, sampler="random"), True, (1, 8)),
    "qatune with `promotion: false`": Entry(partial(Ours, promotion=False), True, (1, 8)),
}
ENTRIES = {OURS: Entry(Ours, True)} | PEERS | VARIANTS
Results = dict[tuple[str, int], list[Outcome]]  # by policy and workers, for each seed

load_table = cache(Table)


def replay(table_name: str, policy: str, workers: int, seed: int) -> Outcome:
    table, entry = load_table(table_name), ENTRIES[policy]
    budgets = [budget * max(1, workers / 8) for budget in BUDGETS]
    if not entry.knows_budget:
        return play(entry.make(table, seed), workers, budgets)
    outcomes = [
        play(entry.make(table, seed, budget * table.training_seconds / workers), workers, [budget])
        for budget in budgets
    ]
    return Outcome([outcome.regrets[0] for outcome in outcomes], outcomes[-1].to_top)


def _stored(out: Path, table: str, case: tuple[int, int, str]) -> Outcome:
    workers, seed, policy = case
    path = out / table / f"{list(ENTRIES).index(policy)}-{workers}-{seed}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(replay(table, policy, workers, seed)))
    return Outcome(*json.loads(path.read_text()))


def hold(table: str, seeds: int, workers: list[int], out: Path, processes: int) -> Results:
    """Outcomes are kept in `out`, so that it picks itself up if it is interrupted."""
    cases = [c for c in product(workers, range(seeds), ENTRIES) if c[0] in ENTRIES[c[2]].workers]
    results: Results = {}
    with ProcessPoolExecutor(processes) as pool:
        outcomes = pool.map(partial(_stored, out, table), cases)
        for (count, _, policy), outcome in zip(cases, outcomes, strict=True):
            results.setdefault((policy, count), []).append(outcome)
    return results
