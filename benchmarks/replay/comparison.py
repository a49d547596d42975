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


class Benchmark(NamedTuple):
    """One of the project's tables or `POOLED`, or with `curves`, a part of an outside one."""

    table: str
    curves: Path | None = None
    part: str = "report"

    def tasks(self) -> Sequence[Task]:
        if self.curves:
            return outside_tasks(self.curves, self.table, self.part)
        return list(map(load_table, DESIGN_TABLES if self.table == POOLED else [self.table]))


class Replay(NamedTuple):
    """One replay: a task, a seed and a number of workers."""

    benchmark: Benchmark
    task: Task
    seed: int
    workers: int
    out: Path  # where results and priors are kept

    @property
    def budgets(self) -> list[float]:
        return [budget * max(1, self.workers / 8) for budget in BUDGETS]

    def histories(self) -> list[TransferHistory]:
        """The transfer history of qatune's searches on three other design tasks."""
        design = self.benchmark._replace(part="design").tasks()
        others = [task for task in design if task.name != self.task.name]
        return list(map(_earlier_search, Random(self.seed).sample(others, _EARLIER_SEARCHES)))

    def known_configs(self) -> list[Config]:
        """What qatune tries first: those searches' winners, or else its recipes."""
        if self.benchmark.curves:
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
    replay: Replay, prior: Callable[[str, Path], Path | None] = priors.left_out, **changes: Any
) -> Outcome:
    changes["prior"] = prior(replay.task.name, replay.out)
    return ours.play(replay.task, replay.seed, replay.workers, replay.budgets, **changes)


def _with_transfer(replay: Replay) -> Outcome:
    return _qatune(replay, histories=replay.histories())


def _with_mirrored_transfer(replay: Replay) -> Outcome:
    """qatune with a misleading transfer history: each config is mirrored in the space."""
    cube = Cube(replay.task.spec.space)

    def mirrored(tried: PastTrial) -> PastTrial:
        config = tried.config | cube.choices(1 - cube.locate(tried.config))
        return PastTrial(config=config, scores=tried.scores)

    histories = [
        TransferHistory(run="", trials=list(map(mirrored, each.trials)))
        for each in replay.histories()
    ]
    return _qatune(replay, histories=histories)


def _peer(make: Callable[[Task, int], Player], replay: Replay) -> Outcome:
    """Replay a peer. It does not know its budget, so one replay serves all budgets."""
    return play(make(replay.task, replay.seed), replay.workers, replay.budgets)


def _informed_stock(replay: Replay) -> Outcome:
    return _peer(partial(peers.Stock, first=replay.known_configs()), replay)


def _top_few(replay: Replay, first: Sequence[Config] = ()) -> Outcome:
    unit = replay.task.training_seconds / replay.workers
    outcomes = [
        play(peers.TopFew(replay.task, replay.seed, each * unit, first), replay.workers, [each])
        for each in replay.budgets
    ]
    return Outcome([outcome.regrets[0] for outcome in outcomes], outcomes[-1].to_top)


def _informed_top_few(replay: Replay) -> Outcome:
    return _top_few(replay, replay.known_configs())


def _cqr(replay: Replay) -> Outcome:
    from benchmarks.replay.cqr import Cqr

    return _peer(Cqr, replay)


def _priorband(replay: Replay, informed: bool = False) -> Outcome:
    from benchmarks.replay.priorband import PriorBand

    return _peer(partial(PriorBand, first=replay.known_configs() if informed else ()), replay)


Policies = dict[str, Callable[[Replay], Outcome]]
PEERS: Policies = {
    "Random search": partial(_peer, peers.RandomSearch),
    "OptunaSearch and ASHAScheduler": partial(_peer, peers.Stock),
    "Random and ASHAScheduler": partial(_peer, peers.RandomAsha),
    "TPE and HyperbandPruner": partial(_peer, peers.Hyperband),
    "Top few after a short rung": _top_few,
    "GPSampler and ASHAScheduler": partial(_peer, partial(peers.Stock, gp=True)),
}
# These need packages of their own.
SLOW_PEERS: Policies = {"NePS PriorBand": _priorband, "Syne Tune CQR": _cqr}
# The peers that can take qatune's prior get it too: the earlier searches' winners, or the recipes.
INFORMED_PEERS: Policies = {
    "OptunaSearch and ASHAScheduler, given the same": _informed_stock,
    "Top few, given the same": _informed_top_few,
}
SLOW_INFORMED_PEERS: Policies = {"PriorBand, given the same": partial(_priorband, informed=True)}
WITH_TRANSFER, WITH_WRONG_TRANSFER = (
    "qatune, given three earlier searches",
    "qatune, given those mirrored",
)
WRONG_PRIOR, NO_PRIOR = "qatune, with a wrong prior", "qatune, with no prior"
Results = dict[tuple[str, int], list[Outcome]]  # by policy and workers, for each seed


def policies(benchmark: Benchmark) -> Policies:
    """The policies to replay there. A policy is any function from a match to its outcome."""
    variants: Policies = (
        {WITH_TRANSFER: _with_transfer, WITH_WRONG_TRANSFER: _with_mirrored_transfer}
        if benchmark.curves
        else {
            WRONG_PRIOR: partial(_qatune, prior=priors.wrong),
            NO_PRIOR: partial(_qatune, prior=priors.flat),
        }
    )
    return {OURS: _qatune} | variants | PEERS | INFORMED_PEERS | SLOW_PEERS | SLOW_INFORMED_PEERS


def _stored(out: Path, benchmark: Benchmark, case: tuple[int, int, str]) -> Outcome:
    """One replay's outcome, cached in `out`. The seeds cycle through the table's tasks."""
    seed, workers, policy = case
    name = re.sub(r"\W+", "-", policy)
    path = out / f"{benchmark.table}-{benchmark.part}" / f"{name}-{workers}-{seed}.json"
    if not path.exists():
        tasks = benchmark.tasks()
        replay = Replay(benchmark, tasks[seed % len(tasks)], seed, workers, out)
        outcome = policies(benchmark)[policy](replay)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(outcome))
    return Outcome(*json.loads(path.read_text()))


def replay_all(
    benchmark: Benchmark, seeds: dict[str, int], workers: list[int], out: Path, processes: int
) -> Results:
    """Replay each policy on its number of seeds. An interrupted comparison resumes from `out`."""
    cases = [
        (seed, count, policy)
        for seed, count in product(range(max(seeds.values())), workers)
        for policy in seeds
        if seed < seeds[policy]
    ]
    for task, make in product(
        [] if benchmark.curves else benchmark.tasks(), (priors.wrong, priors.flat)
    ):
        make(task.name, out)  # before the processes would all learn the same prior
    results: Results = {}
    with ProcessPoolExecutor(processes) as pool:
        outcomes = pool.map(partial(_stored, out, benchmark), cases)
        for (_, count, policy), outcome in zip(cases, outcomes, strict=True):
            results.setdefault((policy, count), []).append(outcome)
    return results
