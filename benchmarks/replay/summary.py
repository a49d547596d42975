"""A comparison's results as tables and a picture."""

import math
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.replay import comparison
from benchmarks.replay.comparison import (
    BUDGETS,
    OURS,
    PEERS,
    WITH_TRANSFER,
    WITH_WRONG_TRANSFER,
    Results,
)

_RESAMPLES = 4000


def regrets(results: Results, policy: str, workers: int) -> np.ndarray:
    """`[seeds, budgets]`."""
    return np.array([outcome.regrets for outcome in results[policy, workers]])


def paired_ratio(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float, float]:
    """The ratio of two means over the same seeds, and its 95% bootstrap interval."""
    seeds = np.random.default_rng(0).integers(len(ours), size=(_RESAMPLES, len(ours)))
    # Both may have found the best config in every seed of a resample, which makes a ratio of 1.
    ratios = (ours[seeds].mean(1) + 1e-9) / (theirs[seeds].mean(1) + 1e-9)
    low, high = np.quantile(ratios, [0.025, 0.975])
    return ours.mean() / theirs.mean(), low, high


def tables(results: Results) -> str:
    workers = sorted({count for _, count in results})
    policies = list(dict.fromkeys(policy for policy, _ in results))
    seeds = {policy: len(results[policy, workers[0]]) for policy in policies}
    head = [f"{count} worker{'s' * (count > 1)}" for count in workers]

    def by_policy(title: str, cell: Callable[[str, int], str]) -> str:
        rows = [[p, str(seeds[p]), *(cell(p, count) for count in workers)] for p in policies]
        return _markdown([title, "Seeds", *head], rows)

    def to_top(policy: str, count: int) -> str:
        middle = np.median([outcome.to_top for outcome in results[policy, count]])
        return f"{middle:.1f}" if math.isfinite(middle) else "never"

    with_prior = WITH_TRANSFER if WITH_TRANSFER in policies else OURS
    # A peer with fewer seeds is compared on its own, so that it does not cut the others' short.
    cold = [peer for peer in PEERS if seeds.get(peer) == seeds[OURS]]
    slow = [(OURS, peer) for peer in PEERS | comparison.SLOW_PEERS if peer not in cold]
    slow += [(with_prior, peer) for peer in comparison.SLOW_INFORMED_PEERS]
    comparisons = [
        (OURS, "the best cold peer", cold),
        (WITH_TRANSFER, "the best cold peer", cold),
        (with_prior, "the best peer given the same", comparison.INFORMED_PEERS),
        (WITH_WRONG_TRANSFER, "qatune with none", [OURS]),
        (comparison.WRONG_PRIOR, "qatune with none", [comparison.NO_PRIOR]),
        *((policy, peer, [peer]) for policy, peer in slow if peer in policies),
    ]
    ratios = [
        [policy, against, str(count), *_ratios(results, policy, rivals, count)]
        for policy, against, rivals in comparisons
        if policy in policies and seeds.keys() & rivals
        for count in workers
    ]
    budgets = ["All budgets", *map(str, BUDGETS)]
    return "\n\n".join(
        [
            by_policy("Mean regret", lambda policy, n: f"{regrets(results, policy, n).mean():.2f}"),
            _markdown(["Regret of", "Against", "Workers", "Seeds", *budgets], ratios),
            by_policy("Median compute to the top 5%", to_top),
        ]
    )


def _ratios(results: Results, policy: str, rivals: Collection[str], workers: int) -> list[str]:
    """The seeds that all have run, and at each budget the ratio to the rival that is best there."""
    rivals = [rival for rival in rivals if (rival, workers) in results]
    seeds = min(len(results[each, workers]) for each in (policy, *rivals))
    cells = [str(seeds)]
    for budgets in (slice(None), *(slice(n, n + 1) for n in range(len(BUDGETS)))):
        means = {
            p: regrets(results, p, workers)[:seeds, budgets].mean(1) for p in (policy, *rivals)
        }
        best = min((means[rival] for rival in rivals), key=np.mean)
        cells.append("{:.2f} ({:.2f} to {:.2f})".format(*paired_ratio(means[policy], best)))
    return cells


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def draw(results: Results, picture: Path) -> None:
    workers = sorted({count for _, count in results})
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = figure.subplots(1, len(workers), sharey=True, squeeze=False)[0]
    for axes, count in zip(panels, workers, strict=True):
        compute = [round(budget * max(1, count / 8)) for budget in BUDGETS]
        for policy in (name for name in (OURS, *PEERS) if (name, count) in results):
            scores = regrets(results, policy, count)
            error = scores.std(0) / math.sqrt(len(scores))
            style = {"color": "black", "linewidth": 2.5} if policy == OURS else {}
            axes.errorbar(compute, scores.mean(0), error, label=policy, capsize=2, **style)
        axes.set(xscale="log", xlabel="Compute, in full trainings")
        axes.set_title(f"{count} worker{'s' * (count > 1)}")
        axes.set_xticks(compute, map(str, compute))
        axes.minorticks_off()
    panels[0].set_ylabel("Regret of the pick")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(picture, dpi=100)
