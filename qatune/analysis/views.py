"""The tables of a run. Each compares scores from one rung only, and names it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from statistics import fmean

from cluster.run.trial import Trial
from qatune.analysis.evidence import Evidence, Level, rank_correlation
from qatune.analysis.table import Row, Table, cell

TRIAL_COLUMNS = ["trial", "state", "step", "rung", "f1", "em", "loss", "seconds"]
OTHER_COLUMNS = ["examples", "parameters", "reason", "proposer"]
_FEWEST_FOR_GROUPS = 8
_FEWEST_FOR_IMPORTANCE, _TRIALS_A_SETTING = 12, 2


def trial_row(trial: Trial, rung: int | None = None) -> Row:
    """With the scores at `rung`, or else at the last that it reached."""
    last = trial.at(max(0, len(trial.evaluations) - 1) if rung is None else rung)
    return {
        "trial": trial.number,
        "state": trial.state,
        "step": trial.step,
        "examples": trial.examples,
        "rung": last and last.examples,
        **{name: getattr(last, name, None) for name in ("f1", "em", "loss")},
        "seconds": trial.seconds,
        "parameters": trial.parameters,
        "reason": trial.reason,
        "proposer": trial.proposer,
        **trial.config,
    }


def leaderboard(evidence: Evidence, rung: int | None) -> Table:
    columns = TRIAL_COLUMNS + evidence.info.searched
    if rung is None:
        title = "Trials, best first. Scores are on validation, after the examples under rung."
        return Table(title, list(map(trial_row, evidence.trials)), columns)
    rows = [
        trial_row(trial)
        | trial.evaluations[rung].model_dump()
        | {"rung": trial.evaluations[rung].examples}
        for trial in evidence.field(rung)
    ]
    return Table(f"Trials {evidence.where(rung)}, best first.", rows, columns)


def proposers(evidence: Evidence, rung: int | None) -> Table:
    """The leaderboard, with who chose each config."""
    board = leaderboard(evidence, rung)
    return replace(board, columns=[*TRIAL_COLUMNS, "proposer", *evidence.info.searched])


def by_keys(evidence: Evidence, keys: Sequence[str], rung: int | None) -> Table:
    """A marginal for one key, and a cross-table for two."""
    levels = [evidence.levels(key) for key in keys]
    groups: dict[tuple[Level, ...], set[int]] = {}
    for trial in evidence.trials:
        if all(trial.number in each for each in levels):
            groups.setdefault(tuple(each[trial.number] for each in levels), set()).add(trial.number)
    if rung is None:  # the last that no group has dropped out by
        later = range(1, evidence.usual_rung(_FEWEST_FOR_GROUPS) + 1)
        fields = {at: {trial.number for trial in evidence.field(at)} for at in later}
        rung = max((at for at in later if all(g & fields[at] for g in groups.values())), default=0)
    scored = {trial.number: trial.evaluations[rung] for trial in evidence.field(rung)}
    broken = {trial.number for trial in evidence.broke_before(rung)}
    rows = []
    for group in sorted(groups, key=lambda group: [order for order, _ in group]):
        scores = [scored[number] for number in groups[group] if number in scored]
        rows.append(
            {key: value for key, (_, value) in zip(keys, group, strict=True)}
            | {
                "rung": evidence.info.rungs[rung],
                "trials": len(groups[group]),
                "scored": len(scores),
                "broken": len(groups[group] & broken),
                "mean_f1": fmean(each.f1 for each in scores) if scores else None,
                "best_f1": max((each.f1 for each in scores), default=None),
                "mean_loss": fmean(each.loss for each in scores) if scores else None,
            }
        )
    title = f"F1 by {' and '.join(keys)}, {evidence.where(rung)}."
    notes = ["Only trials that passed the earlier rungs are scored here."] * (rung > 0)
    columns = [*keys, "trials", "scored", "broken", "mean_f1", "best_f1", "mean_loss"]
    if len(keys) == 1:
        return Table(title, rows, columns, notes)
    across = [
        value for _, value in sorted({group[1] for group in groups}, key=lambda each: each[0])
    ]
    lines: dict[str, Row] = {}
    corner = f"{keys[0]} \\ {keys[1].partition('.')[2]}"
    for row in rows:
        line = lines.setdefault(cell("", row[keys[0]]), {corner: cell("", row[keys[0]])})
        line[cell("", row[keys[1]])] = f"{cell('f1', row['mean_f1'])} ({row['scored']})"
    grid = Table(title, list(lines.values()), [corner, *(cell("", value) for value in across)])
    notes.insert(0, "A cell gives the mean F1 and, in brackets, the number of trials scored.")
    return Table(title, rows, columns, notes, grid)


def importance(evidence: Evidence, rung: int | None) -> Table:
    from cluster.search.studies import importances

    needed = max(_FEWEST_FOR_IMPORTANCE, _TRIALS_A_SETTING * len(evidence.info.searched))
    rung = evidence.usual_rung(needed) if rung is None else rung
    title = f"How much each setting sets the best quarter of trials apart, {evidence.where(rung)}."
    columns, field = ["setting", "importance", "trials"], evidence.field(rung)
    if len(field) < needed:
        note = f"Withheld: it takes {needed} trials at one rung, and there are {len(field)}."
        return Table(title, [], columns, [note])
    ranked = field + evidence.broke_before(rung)
    rows = [
        {"setting": key, "importance": float(share), "rung": evidence.info.rungs[rung]}
        | {"trials": sum(key in trial.config for trial in ranked)}
        for key, share in importances(evidence.space, ranked).items()
    ]
    return Table(title, rows, columns, ["By Optuna's PED-ANOVA. Configs that broke count as last."])


def funnel(evidence: Evidence, _rung: int | None = None) -> Table:
    rows = []
    for rung, examples in enumerate(evidence.info.rungs):
        field = evidence.field(rung)
        went_on = [trial for trial in field if trial.at(rung + 1)]
        merits = [[evidence.info.merit(t, at)[0] for t in went_on] for at in (rung, rung + 1)]
        states = Counter(trial.state for trial in field if not trial.at(rung + 1))
        rows.append(
            {
                "rung": examples,
                "reached": len(field),
                "went_on": len(went_on),
                "stopped": states["stopped"],
                "broke_before": sum(
                    t.broken and len(t.evaluations) == rung for t in evidence.trials
                ),
                "best_f1": max((trial.evaluations[rung].f1 for trial in field), default=None),
                "predicts_next": rank_correlation(*merits),
            }
        )
    columns = ["rung", "reached", "went_on", "stopped", "broke_before", "best_f1", "predicts_next"]
    note = "The last column is the rank correlation with the next rung, among trials that went on."
    return Table("How many trials reached each rung.", rows, columns, [note])


def failures(evidence: Evidence, _rung: int | None = None) -> Table:
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in sorted(evidence.trials, key=lambda trial: trial.number):
        if trial.broken:
            label = trial.cause.label if trial.cause else "unknown"
            groups.setdefault((trial.state, label), []).append(trial)
    rows = [
        {"state": state, "cause": cause, "trials": len(trials), "first": trials[0].number}
        | {"example": trials[0].reason}
        for (state, cause), trials in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
    columns = ["state", "cause", "trials", "first", "example"]
    return Table("Trials that broke, by cause.", rows, columns, ["None did."] * (not rows))


def pareto(evidence: Evidence, rung: int | None) -> Table:
    rung = evidence.usual_rung(3) if rung is None else rung
    rows = sorted(leaderboard(evidence, rung).rows, key=lambda row: (-row["f1"], row["seconds"]))
    for cost, front in (("seconds", "time_front"), ("parameters", "size_front")):
        least = math.inf
        for row in sorted(sorted(rows, key=itemgetter(cost)), key=lambda row: -row["f1"]):
            row[front], least = row[cost] < least, min(least, row[cost])
    columns = ["trial", "f1", "seconds", "parameters", "time_front", "size_front"]
    note = "A trial is on a front if no other is both as good and cheaper."
    return Table(f"F1 against time and size, {evidence.where(rung)}.", rows, columns, [note])


VIEWS = {
    "trials": leaderboard,
    "proposers": proposers,
    "importance": importance,
    "funnel": funnel,
    "failures": failures,
    "pareto": pareto,
}
