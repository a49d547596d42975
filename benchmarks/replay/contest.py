"""Run every search method on every task, seed, budget and number of workers."""

import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from benchmarks.record_curves import DESIGN_TABLES
from benchmarks.replay import ours, peers, priors
from benchmarks.replay.clock import Outcome, Player, play
from benchmarks.replay.outside import outside_tasks
from benchmarks.replay.table import Table, Task
from cluster.run.transfer_history import PastTrial, TransferHistory, history_of
from cluster.search.surrogate.cube import Cube
from search_spaces.space import Config

BUDGETS = (4, 8, 16, 32)  # in full trainings, for each 8 workers where there are more
WORKERS = (1, 8, 64)
OURS = "qatune"
POOLED = "design"  # the name under which the design tables are replayed together
_EARLIER_SEARCHES, _EARLIER_BUDGET = 3, 16

load_table = cache(Table)


class Arena(NamedTuple):
    """One of the project's tables or `POOLED`, or with `curves`, a part of an outside one."""

    table: str
    curves: Path | None = None
    part: str = "report"

    def tasks(self) -> Sequence[Task]:
        if self.curves:
            return outside_tasks(self.curves, self.table, self.part)
        return list(map(load_table, DESIGN_TABLES if self.table == POOLED else [self.table]))


class Match(NamedTuple):
    """One replay: a task, a seed and a number of workers."""

    arena: Arena
    task: Task
    seed: int
    workers: int
    out: Path  # where results and priors are kept

    @property
    def budgets(self) -> list[float]:
        return [budget * max(1, self.workers / 8) for budget in BUDGETS]

    def histories(self) -> list[TransferHistory]:
        """The transfer history of qatune's searches on three other design tasks."""
        design = self.arena._replace(part="design").tasks()
        others = [task for task in design if task.name != self.task.name]
        return list(map(_earlier_search, Random(self.seed).sample(others, _EARLIER_SEARCHES)))

    def known_configs(self) -> list[Config]:
        """What qatune tries first: those searches' winners, or else its recipes."""
        if self.arena.curves:
            return [history.trials[0].config for history in self.histories()]
        models = len(self.task.spec.space.variants)
        return [
            trial.config
            for trial in ours.search(self.task, self.seed, models, 1e-3)[0].record.trials
        ]


@cache
def _earlier_search(task: Task) -> TransferHistory:
    record = ours.search(task, 10**6, 1, _EARLIER_BUDGET * task.training_seconds)[0].record
    return history_of(record, list(task.spec.space.variants[0].leaves))


def _qatune(
    match: Match, prior: Callable[[str, Path], Path | None] = priors.left_out, **changes: Any
) -> Outcome:
    changes["prior"] = prior(match.task.name, match.out)
    return ours.play(match.task, match.seed, match.workers, match.budgets, **changes)


def _with_transfer(match: Match) -> Outcome:
    return _qatune(match, histories=match.histories())


def _with_mirrored_transfer(match: Match) -> Outcome:
    """qatune with a misleading transfer history: each config is mirrored in the space."""
    cube = Cube(match.task.spec.space)

    def mirrored(tried: PastTrial) -> PastTrial:
        config = tried.config | cube.choices(1 - cube.locate(tried.config))
        return PastTrial(config=config, scores=tried.scores)

    histories = [
        TransferHistory(run="", trials=list(map(mirrored, each.trials)))
        for each in match.histories()
    ]
    return _qatune(match, histories=histories)


def _peer(make: Callable[[Task, int], Player], match: Match) -> Outcome:
    """Replay a peer. It does not know its budget, so one replay serves all budgets."""
    return play(make(match.task, match.seed), match.workers, match.budgets)


def _informed_stock(match: Match) -> Outcome:
    return _peer(partial(peers.Stock, first=match.known_configs()), match)


def _top_few(match: Match, first: Sequence[Config] = ()) -> Outcome:
    unit = match.task.training_seconds / match.workers
    outcomes = [
        play(peers.TopFew(match.task, match.seed, each * unit, first), match.workers, [each])
        for each in match.budgets
    ]
    return Outcome([outcome.regrets[0] for outcome in outcomes], outcomes[-1].to_top)


def _informed_top_few(match: Match) -> Outcome:
    return _top_few(match, match.known_configs())


def _cqr(match: Match) -> Outcome:
    from benchmarks.replay.cqr import Cqr

    return _peer(Cqr, match)


def _priorband(match: Match, informed: bool = False) -> Outcome:
    from benchmarks.replay.priorband import PriorBand

    return _peer(partial(PriorBand, first=match.known_configs() if informed else ()), match)


Entries = dict[str, Callable[[Match], Outcome]]
PEERS: Entries = {
    "Random search": partial(_peer, peers.RandomSearch),
    "OptunaSearch and ASHAScheduler": partial(_peer, peers.Stock),
    "Random and ASHAScheduler": partial(_peer, peers.RandomAsha),
    "TPE and HyperbandPruner": partial(_peer, peers.Hyperband),
    "Top few after a short rung": _top_few,
    "GPSampler and ASHAScheduler": partial(_peer, partial(peers.Stock, gp=True)),
}
# These need packages of their own.
SLOW_PEERS: Entries = {"NePS PriorBand": _priorband, "Syne Tune CQR": _cqr}
# The peers that can take qatune's prior get it too: the earlier searches' winners, or the recipes.
INFORMED_PEERS: Entries = {
    "OptunaSearch and ASHAScheduler, given the same": _informed_stock,
    "Top few, given the same": _informed_top_few,
}
SLOW_INFORMED_PEERS: Entries = {"PriorBand, given the same": partial(_priorband, informed=True)}
TAUGHT, MISLED = "qatune, given three earlier searches", "qatune, given those mirrored"
WRONG_PRIOR, NO_PRIOR = "qatune, with a wrong prior", "qatune, with no prior"
Results = dict[tuple[str, int], list[Outcome]]  # by policy and workers, for each seed


def entries(arena: Arena) -> Entries:
    """The policies to replay there. A policy is any function from a match to its outcome."""
    variants: Entries = (
        {TAUGHT: _with_transfer, MISLED: _with_mirrored_transfer}
        if arena.curves
        else {
            WRONG_PRIOR: partial(_qatune, prior=priors.wrong),
            NO_PRIOR: partial(_qatune, prior=priors.flat),
        }
    )
    return {OURS: _qatune} | variants | PEERS | INFORMED_PEERS | SLOW_PEERS | SLOW_INFORMED_PEERS


def _stored(out: Path, arena: Arena, case: tuple[int, int, str]) -> Outcome:
    """One replay's outcome, cached in `out`. The seeds cycle through the table's tasks."""
    seed, workers, policy = case
    name = re.sub(r"\W+", "-", policy)
    path = out / f"{arena.table}-{arena.part}" / f"{name}-{workers}-{seed}.json"
    if not path.exists():
        tasks = arena.tasks()
        match = Match(arena, tasks[seed % len(tasks)], seed, workers, out)
        outcome = entries(arena)[policy](match)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(outcome))
    return Outcome(*json.loads(path.read_text()))


def hold(
    arena: Arena, seeds: dict[str, int], workers: list[int], out: Path, processes: int
) -> Results:
    """Replay each policy on its number of seeds. An interrupted contest resumes from `out`."""
    cases = [
        (seed, count, policy)
        for seed, count in product(range(max(seeds.values())), workers)
        for policy in seeds
        if seed < seeds[policy]
    ]
    for task, make in product([] if arena.curves else arena.tasks(), (priors.wrong, priors.flat)):
        make(task.name, out)  # before the processes would all learn the same prior
    results: Results = {}
    with ProcessPoolExecutor(processes) as pool:
        outcomes = pool.map(partial(_stored, out, arena), cases)
        for (_, count, policy), outcome in zip(cases, outcomes, strict=True):
            results.setdefault((policy, count), []).append(outcome)
    return results
