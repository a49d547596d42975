"""Every policy against every seed, budget and number of workers."""

import json
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.replay import ours, peers
from benchmarks.replay.clock import Outcome, Player, play
from benchmarks.replay.table import Table

BUDGETS = (4, 8, 16, 32)  # in full trainings, for each 8 workers where there are more
WORKERS = (1, 8, 64)
OURS, STOCK = "qatune", "OptunaSearch and ASHAScheduler"


class Entry(NamedTuple):
    play: Callable[[Table, int, int, list[float]], Outcome]  # given a seed, workers and budgets
    workers: tuple[int, ...] = WORKERS


def _peer(make: Callable[[Table, int], Player], *given: Any) -> Outcome:
    """It does not know its budget, so one replay serves all budgets."""
    table, seed, workers, budgets = given
    return play(make(table, seed), workers, budgets)


def _top_few(table: Table, seed: int, workers: int, budgets: list[float]) -> Outcome:
    unit = table.training_seconds / workers
    outcomes = [play(peers.TopFew(table, seed, each * unit), workers, [each]) for each in budgets]
    return Outcome([outcome.regrets[0] for outcome in outcomes], outcomes[-1].to_top)


PEERS = {
    "Random search": Entry(partial(_peer, peers.RandomSearch)),
    STOCK: Entry(partial(_peer, peers.Stock)),
    "Random and ASHAScheduler": Entry(partial(_peer, peers.RandomAsha)),
    "TPE and HyperbandPruner": Entry(partial(_peer, peers.Hyperband)),
    "Top few after a short rung": Entry(_top_few),
}


def _stock_with_recipes(table: Table, seed: int) -> Player:
    models = len(table.spec.space.variants)
    recipes = [t.config for t in ours.search(table, seed, models, 1e-3).record.trials]
    return peers.Stock(table, seed, recipes)


# These show where a difference comes from.
VARIANTS = {
    "Stock, given qatune's recipes to try first": Entry(
        partial(_peer, _stock_with_recipes), (1, 8)
    ),
    "qatune with `sampler: random`": Entry(partial(ours.play, sampler="random"), (1, 8)),
    "qatune with `promotion: false`": Entry(partial(ours.play, promotion=False), (1, 8)),
}
ENTRIES = {OURS: Entry(ours.play)} | PEERS | VARIANTS
Results = dict[tuple[str, int], list[Outcome]]  # by policy and workers, for each seed

load_table = cache(Table)


def replay(table_name: str, policy: str, workers: int, seed: int) -> Outcome:
    table, entry = load_table(table_name), ENTRIES[policy]
    budgets = [budget * max(1, workers / 8) for budget in BUDGETS]
    return entry.play(table, seed, workers, budgets)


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
