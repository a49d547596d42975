"""The report's charts of F1 against the settings.

Each shows one rung, with a note if another rung would lead to another conclusion.
"""

import math
from collections.abc import Sequence
from typing import Any

from cluster.run.trial import Trial
from qatune.analysis.labels import Labels, short
from qatune.analysis.report.traces import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Chart,
    lines_trace,
    new_chart,
    tick,
)
from qatune.analysis.selection import is_number, sortable
from qatune.analysis.stats.effects import Effect, effects
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.seeds import spread_columns
from qatune.analysis.table import Table
from qatune.analysis.tables import marginals

_MAX_HEAT_MAPS = 4
_CURVE_POINTS = 25
_INK, _BAND = "#1c2530", "rgba(28,37,48,.13)"


def scored_rungs(evidence: Evidence) -> list[int]:
    return [rung for rung in range(evidence.last_rung + 1) if evidence.scored_at(rung)]


def _other_rungs_note(evidence: Evidence, rung: int, conclusions: dict[int, str]) -> str:
    """A note that lists the conclusions of other rungs, where they differ from this rung's."""
    differing: dict[str, list[str]] = {}
    for other, text in conclusions.items():
        if text != conclusions.get(rung):
            differing.setdefault(text, []).append(evidence.when(other))
    return " ".join(
        f"{' and '.join(when).capitalize()}: {text}." for text, when in differing.items()
    )


def parallel_coordinates(evidence: Evidence, rung: int) -> Chart:
    """A parallel coordinates chart. It is drawn as plain lines, since plotly's own needs WebGL."""
    scored = sorted(evidence.scored_at(rung), key=lambda trial: -trial.evaluations[rung].f1)
    axes = {key: [t.config.get(key) for t in scored] for key in evidence.settings}
    axes["F1"] = [round(trial.evaluations[rung].f1, 1) for trial in scored]
    heights, labels = [], []
    for x, (key, values) in enumerate(axes.items()):
        height, ticks = _axis(values, evidence.is_log(key))
        heights.append([height[value] for value in values])
        look = {"showarrow": False, "bgcolor": "rgba(255,255,255,.85)", "font": {"size": 10}}
        labels += [{"x": x, "y": height[v], "text": tick(v, Labels(ticks)), **look} for v in ticks]
    lines = [
        [(x, column[row], f"trial {trial.number}") for x, column in enumerate(heights)]
        for row, trial in enumerate(scored)
    ]
    best = math.ceil(len(lines) / 5)
    data = [
        lines_trace("the rest", lines[best:], GREY, width=0.7),
        lines_trace("best fifth", lines[:best], BLUE),
    ]
    chart = new_chart(f"Parallel coordinates, {evidence.where(rung)}", data, "", "")
    names = [key.rpartition(".")[2] for key in axes]
    chart["layout"]["xaxis"] |= {"tickvals": list(range(len(axes))), "ticktext": names}
    chart["layout"]["xaxis"]["range"] = [-0.2, len(axes) - 0.8]
    chart["layout"] |= {"annotations": labels, "yaxis": {"visible": False}}
    leaders = {r: f"trial {_leader(evidence, r)} has the best F1" for r in scored_rungs(evidence)}
    return chart | {"wide": True, "note": _other_rungs_note(evidence, rung, leaders)}


def _axis(values: list[Any], log: bool) -> tuple[dict[Any, float], list[Any]]:
    """Each value's height from 0 to 1, and the values to label. A missing one lies below."""
    known = sorted({value for value in values if value is not None}, key=sortable)
    if len(known) > 6 and all(map(is_number, known)):
        scale = math.log if log and known[0] > 0 else float
        low, high = scale(known[0]), scale(known[-1])
        height, ticks = {v: (scale(v) - low) / (high - low) for v in known}, [known[0], known[-1]]
    else:
        height, ticks = {v: (n + 0.5) / len(known) for n, v in enumerate(known)}, known
    return height | {None: -0.12}, ticks + [None] * (None in values)


def _leader(evidence: Evidence, rung: int) -> int:
    return max(evidence.scored_at(rung), key=lambda trial: trial.evaluations[rung].f1).number


def slices(evidence: Evidence, rung: int) -> list[Chart]:
    """A slice plot for each setting: the trials' scores and the regression's estimate."""
    charts = []
    for key in evidence.settings:
        values = {t.config[key] for t in evidence.trials if key in t.config}
        axis, label = evidence.axes.get(key), evidence.labels[key]
        continuous = bool(axis and axis.continuous and all(map(is_number, values)))
        positions = {value: value if continuous else tick(value, label) for value in values}
        data = [
            _dots(evidence.scored_at(rung), key, rung, positions),
            *_estimate(evidence, key, rung, positions),
        ]
        broken = [t for t in evidence.broke_before(rung) if key in t.config]
        if broken:  # they have no score, so they lie along the floor
            crosses = [
                (positions[t.config[key]], 0.03, f"trial {t.number} {t.state}") for t in broken
            ]
            look = {"yaxis": "y2", "marker": {"symbol": "x", "color": RED}}
            data.append(lines_trace("broke", [crosses], RED, "markers") | look)
        found = {r: effects(evidence, r).get(key) for r in scored_rungs(evidence)}
        effect = found[rung]
        chart = new_chart(f"{key}: {effect.verdict}" if effect else key, data, "", "F1")
        order = [positions[value] for value in sorted(values, key=sortable)]
        scale: Chart = {"type": "log" if evidence.is_log(key) else "linear", "tickformat": "~g"}
        if continuous and evidence.is_log(key) and max(values) > 50 * min(values):
            scale["dtick"] = 1  # a label for each power of ten, since more would overlap
        categories = {"type": "category", "categoryarray": order, "range": [-0.5, len(order) - 0.5]}
        chart["layout"]["xaxis"] |= scale if continuous else categories
        floor = {"overlaying": "y", "range": [0, 1], "visible": False}
        chart["layout"] |= {"showlegend": False, "yaxis2": floor}
        charts.append(chart | {"note": _other_effects(evidence, rung, found)})
    return charts


def _dots(scored: list[Trial], key: str, rung: int, positions: dict[Any, Any]) -> Chart:
    having = [trial for trial in scored if key in trial.config]
    dots = [
        (positions[t.config[key]], round(t.evaluations[rung].f1, 2), f"trial {t.number}")
        for t in having
    ]
    trace = lines_trace("scored", [dots], BLUE, "markers")
    trace["marker"] |= (
        {"opacity": 0.6, "size": 6} if len(dots) < 150 else {"opacity": 0.25, "size": 4}
    )
    spreads = [spread_columns(trial.evaluations[rung]).get("f1_sd") for trial in having]
    if any(spreads):
        trace["error_y"] = {"array": spreads, "color": GREY, "thickness": 1, "width": 0}
    return trace


def _estimate(evidence: Evidence, key: str, rung: int, positions: dict[Any, Any]) -> list[Chart]:
    """A line in a band for a continuous setting, and diamonds with bars for any other."""
    surface = evidence.surface(rung)
    if not (surface and (axis := surface.axes.get(key))):
        return []
    values = axis.points(_CURVE_POINTS)
    if axis.continuous and not all(map(is_number, positions.values())):
        values = [value for value in values if value in positions]
    found = surface.along(key, values)
    estimates = [found.at(n) for n in range(len(values))]
    at = [positions.get(value, value) for value in values]
    line = [(x, each.value, str(each)) for x, each in zip(at, estimates, strict=True)]
    if not all(map(is_number, at)):
        bars = {"array": [each.high - each.value for each in estimates], "color": _INK}
        look = {"marker": {"symbol": "diamond", "size": 9, "color": ORANGE}, "error_y": bars}
        return [lines_trace("estimate", [line], _INK, "markers") | look]
    band = {
        "type": "scatter",
        "mode": "none",
        "x": at + at[::-1],
        "y": [each.high for each in estimates] + [each.low for each in reversed(estimates)],
        "fill": "toself",
        "fillcolor": _BAND,
        "hoverinfo": "skip",
    }
    return [band, lines_trace("estimate", [line], ORANGE)]


def _other_effects(evidence: Evidence, rung: int, found: dict[int, Effect | None]) -> str:
    conclusions = {}
    for other, effect in found.items():
        if effect and effect.matters:
            best = Labels([effect.best])(effect.best)
            about = "about " if evidence.axes[effect.key].continuous else ""
            conclusions[other] = f"it matters, and {about}{best} is highest"
        elif effect:
            small = effect.verdict == "hardly matters"
            conclusions[other] = "it hardly matters" if small else "cannot tell"
    return _other_rungs_note(evidence, rung, conclusions)


def heat_maps(evidence: Evidence) -> dict[int, list[Chart]]:
    """Heat maps of F1 over pairs of settings, by rung.

    Every rung has the same pairs: the usual ones, and the two settings that matter most.
    """
    usual = [
        ("model.heads", "model.blocks"),
        *(("train.lr", f"train.{key}") for key in ("warmup", "warmup_steps", "warmup_share")),
    ]
    pairs = [pair for pair in usual if set(pair) <= evidence.axes.keys()]
    leading = tuple(dict.fromkeys([*effects(evidence, evidence.rung), *evidence.axes]))[:2]
    if len(leading) == 2 and set(leading) not in map(set, pairs):
        pairs.append((leading[0], leading[1]))
    charts: dict[int, list[Chart]] = {rung: [] for rung in scored_rungs(evidence)}
    for keys in pairs[:_MAX_HEAT_MAPS]:
        tables = {rung: marginals.by_keys(evidence, keys, rung) for rung in charts}
        tables = {
            r: table for r, table in tables.items() if any(row["scored"] for row in table.rows)
        }
        for rung, table in tables.items():
            differing = {
                r: each for r, each in tables.items() if r == rung or _disagree(table, each)
            }
            highest = {r: _highest_cell(each, keys) for r, each in differing.items()}
            note = _other_rungs_note(evidence, rung, highest)
            charts[rung].append(_heat_map(table, keys) | {"note": note})
    return charts


def _disagree(first: Table, second: Table) -> bool:
    """Whether the highest cell of one rung is surely worse at the other, or did not get there."""
    pairs = zip(first.rows, second.rows, strict=True)
    verdicts = [{a.get("verdict"), b.get("verdict")} for a, b in pairs]
    judged = any("highest" in each for each in verdicts)
    return not judged or {"highest", "worse"} in verdicts or {"highest", None} in verdicts


def _colour_column(table: Table) -> str:
    return "estimate" if marginals.shows_estimates(table.rows) else "mean_f1"


def _highest_cell(table: Table, keys: Sequence[str]) -> str:
    shade = _colour_column(table)
    best = max((row for row in table.rows if row["scored"]), key=lambda row: row[shade])
    named = (f"{short(key)} {Labels(row[key] for row in table.rows)(best[key])}" for key in keys)
    return f"the highest is {' with '.join(named)}"


def _heat_map(table: Table, keys: Sequence[str]) -> Chart:
    rows, shade = [row for row in table.rows if row["scored"]], _colour_column(table)
    down, across = (Labels(row[key] for row in table.rows) for key in keys)
    texts, legend = marginals.cell_texts(rows)
    grid = table.shown
    xs, ys = grid.columns[1:], [row[grid.columns[0]] for row in grid.rows]
    # The whole matrix is given, since plotly misplaces the texts if a row or a column is empty.
    at = {(down(row[keys[0]]), across(row[keys[1]])): n for n, row in enumerate(rows)}
    trace = {
        "type": "heatmap",
        "y": [*map(tick, ys)],
        "x": [*map(tick, xs)],
        "z": [[rows[at[y, x]][shade] if (y, x) in at else None for x in xs] for y in ys],
        "text": [[texts[at[y, x]] if (y, x) in at else "" for x in xs] for y in ys],
        "texttemplate": "%{text}",
        "hoverinfo": "skip",
        "colorscale": [[0, "#eef4fa"], [1, "#7db4e0"]],
        "textfont": {"color": _INK},
        "showscale": False,
    }
    chart = new_chart(f"F1 by {' and '.join(keys)}", [trace], keys[1], keys[0])
    for name in ("xaxis", "yaxis"):
        chart["layout"][name] |= {"type": "category", "showgrid": False}
        chart["layout"][name]["title"]["standoff"] = 12
    return chart | {"legend": " ".join(legend)}
