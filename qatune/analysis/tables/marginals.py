"""Tables of F1 by the values of one setting or two."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from cluster.run.trial import Trial
from qa_models.errors import InputError
from qatune.analysis.labels import Labels, short
from qatune.analysis.stats.best_ranges import compare_tuned
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence, Level
from qatune.analysis.stats.regression.surface import Place
from qatune.analysis.stats.seeds import pooled_spread
from qatune.analysis.table import Row, Table, cell

_MAX_BIN_VALUES = 40  # that an estimate averages over
_ESTIMATE_NOTE = "It allows for the other settings and for trials that were stopped."
_TOO_FEW_NOTE = "Cannot tell these apart: there are too few scores to show how large noise is."
Groups = dict[tuple[Level, ...], list[Trial]]


def by_keys(evidence: Evidence, keys: Sequence[str], rung: int | None) -> Table:
    """A marginal for one key, and a cross-table for two."""
    rung = evidence.rung if rung is None else rung
    groups = grouped(evidence, keys)
    rows = [_group_row(evidence, keys, group, trials, rung) for group, trials in groups.items()]
    scored = [
        (row, trials) for row, trials in zip(rows, groups.values(), strict=True) if row["scored"]
    ]
    if scored and (surface := evidence.surface(rung)):
        found = surface.estimate([place_of(keys, trials) for _, trials in scored])
        matter = any(effects(evidence, rung)[key].matters for key in keys if key in surface.axes)
        for n, (row, _) in enumerate(scored):
            worse = matter and found.simultaneous_gap(found.best, n).low > 0
            row |= found.at(n).columns("estimate")
            row["verdict"] = "highest" if n == found.best else "worse" if worse else "cannot tell"
    title = f"F1 by {' and '.join(keys)}, {evidence.where(rung)}."
    estimated, spread = any("estimate" in row for row in rows), evidence.spread(rung)
    columns = [*keys, "trials"]
    # These two are shown only where they say something, which leaves room for the intervals.
    columns += ["scored"] if any(row["scored"] != row["trials"] for row in rows) else []
    columns += ["broken", "mean_f1"] if any(row["broken"] for row in rows) else ["mean_f1"]
    columns += ["seed_sd"] if spread else []
    columns += ["estimate", "verdict"] if estimated else ["best_f1", "mean_loss"]
    notes = [_TOO_FEW_NOTE] if len(scored) > 1 else []
    if estimated:
        notes = [
            f"The estimate has a 95% interval. {_ESTIMATE_NOTE}",
            "The verdict is against the highest.",
        ]
    if spread:
        notes.append(f"Single seeds differ by {spread.deviation:.1f} F1 (standard deviation).")
    if len(keys) == 1:
        return Table(title, rows, columns, notes)
    grid = _grid(title, keys, groups, rows)
    if spread and shows_estimates(rows):
        grid.notes.append(notes[-1])
    return Table(title, rows, columns, notes, grid)


def at_best(evidence: Evidence, key: str, tuned: str, rung: int | None) -> Table:
    """Each value of `key`, with the setting `tuned` at its best for that value."""
    rung = evidence.rung if rung is None else rung
    title = f"F1 by {key}, each at its own best {tuned}, {evidence.where(rung)}."
    columns = [key, "scored", tuned, "estimate", "behind", "verdict"]
    if not (surface := evidence.surface(rung)):
        return Table(title, [], columns, [_TOO_FEW_NOTE])
    for name in (key, tuned):
        if name not in surface.axes:
            raise InputError(f"--at-best: {name} has the same value in every scored trial.")
    groups = {
        group: trials
        for group, trials in grouped(evidence, [key]).items()
        if any(trial.at(rung) and tuned in trial.config for trial in trials)
    }
    if not groups:
        return Table(title, [], columns, ["No trial that was scored here has both settings."])
    values = [list(place_of([key], trials)[key]) for trials in groups.values()]
    rows, matters = [], effects(evidence, rung)[key].matters
    for (group, trials), each in zip(
        groups.items(), compare_tuned(surface, key, values, tuned, matters), strict=True
    ):
        row = _group_row(evidence, [key], group, trials, rung) | {tuned: each.tuned}
        row |= each.f1.columns("estimate") | {"verdict": "highest"}
        if each.behind:
            row |= each.behind.columns("behind")
            row["verdict"] = "worse" if each.worse else "cannot tell"
        rows.append(row)
    return Table(title, rows, columns, [f"Each estimate has a 95% interval. {_ESTIMATE_NOTE}"])


def grouped(evidence: Evidence, keys: Sequence[str]) -> Groups:
    """The trials that have the settings, by their values or bins, in order."""
    levels = [evidence.levels(key) for key in keys]
    groups: Groups = {}
    for trial in evidence.trials:
        if all(trial.number in each for each in levels):
            groups.setdefault(tuple(each[trial.number] for each in levels), []).append(trial)
    return dict(sorted(groups.items(), key=lambda item: [order for order, _ in item[0]]))


def place_of(keys: Sequence[str], trials: Sequence[Trial]) -> Place:
    """The values to average over for a group. For a bin, those in it that were scored."""
    scored = sorted((trial for trial in trials if trial.evaluations), key=lambda t: t.number)
    spaced = scored[:: len(scored) // _MAX_BIN_VALUES + 1]
    return {key: list(dict.fromkeys(trial.config[key] for trial in spaced)) for key in keys}


def _group_row(
    evidence: Evidence, keys: Sequence[str], group: Sequence[Level], trials: list[Trial], rung: int
) -> Row:
    scores = [trial.evaluations[rung] for trial in trials if trial.at(rung)]
    row = {key: value for key, (_, value) in zip(keys, group, strict=True)} | {
        "rung": evidence.info.rungs[rung],
        "trials": len(trials),
        "scored": len(scores),
        "broken": sum(t.broken and t.state != "failed" and not t.at(rung) for t in trials),
        "mean_f1": fmean(each.f1 for each in scores) if scores else None,
        "best_f1": max((each.f1 for each in scores), default=None),
        "mean_loss": fmean(each.loss for each in scores) if scores else None,
    }
    spread = pooled_spread(scores)
    return row | {"seed_sd": spread.deviation} if spread else row


def _grid(title: str, keys: Sequence[str], groups: Groups, rows: list[Row]) -> Table:
    """The first key down the side, and the second across."""
    down, across = (Labels(row[key] for row in rows) for key in keys)
    corner = f"{keys[0]} \\ {short(keys[1])}"
    texts, legend = cell_texts(rows)
    lines: dict[Any, Row] = {}
    for row, text in zip(rows, texts, strict=True):
        line = lines.setdefault(row[keys[0]], {corner: down(row[keys[0]])})
        line[across(row[keys[1]])] = text
    headers = [across(value) for _, value in sorted({g[1] for g in groups}, key=lambda e: e[0])]
    return Table(title, list(lines.values()), [corner, *headers], legend)


def shows_estimates(rows: Sequence[Row]) -> bool:
    """Whether a cross-table shows estimates. With one trial a cell, it shows the raw scores."""
    return any("estimate" in row and row["trials"] > 1 for row in rows)


def cell_texts(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """For each row of a cross-table its cell, and the notes that explain the cells."""
    by_estimate, by_seeds = shows_estimates(rows), any("seed_sd" in row for row in rows)

    def text(row: Row) -> str:
        star = "*" if row.get("verdict") in ("highest", "cannot tell") else ""
        if by_estimate and "estimate" in row:
            half_width = row["estimate_high"] - row["estimate"]
            return f"{row['estimate']:.1f} ± {half_width:.1f} ({row['scored']}){star}"
        if "seed_sd" in row:
            return f"{row['mean_f1']:.1f} ± {row['seed_sd']:.1f}{star}"
        return f"{cell('f1', row['mean_f1'])} ({row['scored']}){star}"

    if by_estimate:
        legend = f"A cell is the estimated F1 ± its 95% interval (trials scored). {_ESTIMATE_NOTE}"
    elif by_seeds:
        legend = "A cell is the mean F1 ± the standard deviation of the seeds."
    else:
        legend = "A cell is the mean F1 (trials scored)."
    judged = any("verdict" in row for row in rows)
    notes = [legend, "A star: cannot tell it from the highest." if judged else _TOO_FEW_NOTE]
    return list(map(text, rows)), notes
