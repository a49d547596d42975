"""The report's charts, as plotly's JSON. Lines share traces, which keeps large runs quick."""

import html
import math
from collections.abc import Iterable, Sequence
from typing import Any

from cluster.run.trial import Trial
from qatune.analysis import views
from qatune.analysis.evidence import Evidence
from qatune.analysis.selection import is_number, sortable
from qatune.analysis.table import cell
from trainables.progress import Point

Chart = dict[str, Any]  # title, data and layout
Line = Sequence[tuple[Any, Any, str]]  # x, y and the text on hover

BLUE, GREY, RED, ORANGE = "#1f6fb2", "#aab2bb", "#c8402f", "#e08a00"
_STATES = {"stopped": GREY, "interrupted": ORANGE, "running": "#2a9d8f", "completed": BLUE}
_PALETTE = [BLUE, "#2a9d8f", "#7b5ea7", "#6b8e23", "#4fb3e8"]
_WARM = [RED, ORANGE, "#d65f9b", "#8c564b", "#b8860b"]
_MOST_HEAT_MAPS = 4


def best_so_far(evidence: Evidence) -> Chart:
    """A line for each rung, since scores from different rungs do not compare."""
    data, spent, trials = [], 0.0, evidence.trials
    events = sorted(
        (_moment(trial, scores.seconds), scores.seconds - before, rung, scores.f1, trial.number)
        for trial in trials
        for rung, (scores, before) in enumerate(
            zip(trial.evaluations, [0, *(each.seconds for each in trial.evaluations)], strict=False)
        )
    )
    lines: list[list[tuple[float, float, str]]] = [[] for _ in evidence.info.rungs]
    for _, seconds, rung, f1, number in events:
        spent += seconds / 60
        if not lines[rung] or f1 > lines[rung][-1][1]:
            lines[rung].append((spent, f1, f"trial {number}"))
    for rung, line in enumerate(lines):
        colour = _PALETTE[(len(lines) - 1 - rung) % len(_PALETTE)]
        whole = line + [(spent, f1, text) for _, f1, text in line[-1:]]
        name = f"after {evidence.info.rungs[rung]:,}"
        data.append(_lines(name, [whole], colour, "lines+markers", shape="hv"))
    return _chart("Best so far, at each rung", data, "compute (slot-minutes)", "validation F1")


def _moment(trial: Trial, seconds: float) -> float:
    """When, in the search's time, a trial had worked for `seconds`."""
    for spell in trial.spells:
        if seconds <= spell.ended - spell.began:
            return spell.began + seconds
        seconds -= spell.ended - spell.began
    return trial.spells[-1].ended if trial.spells else 0.0


def learning_curves(evidence: Evidence) -> Chart:
    data = []
    for state, trials in _by_state(evidence.trials).items():
        curves = [[(e.examples, e.f1, f"trial {t.number}") for e in t.evaluations] for t in trials]
        colour = _STATES.get(state, RED)
        data.append(_lines(state, curves, colour, "lines+markers", width=1))
        if state not in ("completed", "running"):
            ends = _lines(state, [curve[-1:] for curve in curves], colour, "markers")
            data.append(ends | {"showlegend": False, "marker": {"symbol": "x", "color": colour}})
    chart = _chart(
        "Learning curves; a cross marks a stop", data, "examples (rungs)", "validation F1"
    )
    rungs = {"type": "log", "tickvals": evidence.info.rungs, "tickformat": ",", "gridcolor": GREY}
    chart["layout"]["xaxis"] |= rungs
    return chart


def health(histories: list[tuple[Trial, list[Point]]]) -> list[Chart]:
    titles = {
        "loss": "Training loss",
        "gradient_norm": "Gradient norm",
        "parameter_norm": "Parameter norm",
        "lr": "Learning rate",
    }
    charts = []
    for name, title in titles.items():
        data = []
        for number, (trial, history) in enumerate(histories):
            label = f"{trial.number} {trial.state}" if trial.broken else f"trial {trial.number}"
            size, stride = trial.config["train.batch_size"], math.ceil(len(history) / 60) or 1
            parts = [history[start : start + stride] for start in range(0, len(history), stride)]
            curve = [
                (part[-1].step * size, sum(getattr(p, name) for p in part) / len(part), label)
                for part in parts
            ]
            colours = _WARM if trial.broken else _PALETTE
            data.append(_lines(label, [curve], colours[number % len(colours)], width=1.5))
        chances = [point.chance for _, history in histories for point in history]
        if name == "loss" and chances:
            level, end = sum(chances) / len(chances), max(x for t in data for x in t["x"] if x)
            line = [(0, level, "chance"), (end, level, "chance")]
            data.append(_lines("chance", [line], "#222", dash="dot"))
        chart = _chart(title, data, "examples", "")
        spread = max((y for t in data for y in t["y"] if y), default=0) > 3 * max(
            chances, default=0
        )
        chart["layout"]["yaxis"]["type"] = "log" if name != "loss" or spread else "linear"
        charts.append(chart)
    return charts


def parallel_coordinates(evidence: Evidence, rung: int) -> Chart:
    """Drawn as plain lines, because plotly's own needs WebGL."""
    field = sorted(evidence.field(rung), key=lambda trial: -trial.evaluations[rung].f1)
    axes = {key: [t.config.get(key) for t in field] for key in evidence.info.searched}
    axes["F1"] = [round(trial.evaluations[rung].f1, 1) for trial in field]
    heights, labels = [], []
    for x, (key, values) in enumerate(axes.items()):
        height, ticks = _axis(values, evidence.is_log(key))
        heights.append([height[value] for value in values])
        look = {"showarrow": False, "bgcolor": "rgba(255,255,255,.85)", "font": {"size": 10}}
        labels += [{"x": x, "y": height[v], "text": _label(v), **look} for v in ticks]
    lines = [
        [(x, column[row], f"trial {trial.number}") for x, column in enumerate(heights)]
        for row, trial in enumerate(field)
    ]
    best = math.ceil(len(lines) / 5)
    data = [
        _lines("the rest", lines[best:], GREY, width=0.7),
        _lines("best fifth", lines[:best], BLUE),
    ]
    chart = _chart(f"Parallel coordinates, {evidence.where(rung)}", data, "", "")
    names = [key.rpartition(".")[2] for key in axes]
    chart["layout"]["xaxis"] |= {"tickvals": list(range(len(axes))), "ticktext": names}
    chart["layout"] |= {"annotations": labels, "yaxis": {"visible": False}}
    return chart | {"wide": True}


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


def slices(evidence: Evidence, rung: int) -> list[Chart]:
    charts = []
    for key in evidence.info.searched:
        scored = [(t, t.evaluations[rung].f1) for t in evidence.field(rung)]
        groups: dict[str, list[tuple[Trial, float]]]
        groups = {"scored": scored, "broke": [(t, 0) for t in evidence.broke_before(rung)]}
        values = {t.config[key] for t in evidence.trials if key in t.config}
        continuous = len(values) > 6 and all(map(is_number, values))
        place = (lambda value: value) if continuous else _label
        data = [
            _lines(
                name,
                [
                    [
                        (place(t.config[key]), f1, f"trial {t.number}")
                        for t, f1 in group
                        if key in t.config
                    ]
                ],
                BLUE if name == "scored" else RED,
                "markers",
            )
            for name, group in groups.items()
            if group
        ]
        chart = _chart(key, data, "", "F1")
        order = {"type": "category", "categoryarray": [*map(_label, sorted(values, key=sortable))]}
        scale = {"type": "log" if evidence.is_log(key) else "linear"}
        chart["layout"]["xaxis"] |= scale if continuous else order
        chart["layout"]["showlegend"] = len(data) > 1
        charts.append(chart)
    return charts


def heat_maps(evidence: Evidence, rung: int, by_importance: Sequence[str]) -> list[Chart]:
    usual = [
        ("model.heads", "model.blocks"),
        *(("train.lr", f"train.{key}") for key in ("warmup", "warmup_steps", "warmup_share")),
    ]
    searched, charts = evidence.info.searched, []
    pairs = [pair for pair in usual if set(pair) <= set(searched)]
    leading = tuple([*by_importance, *(k for k in searched if k not in by_importance)][:2])
    pairs += [leading] if len(leading) == 2 and set(leading) not in map(set, pairs) else []
    for keys in pairs[:_MOST_HEAT_MAPS]:
        table = views.by_keys(evidence, keys, rung)
        rows = [row for row in table.rows if row["scored"]]
        trace = {
            "type": "heatmap",
            "y": [_label(row[keys[0]]) for row in rows],
            "x": [_label(row[keys[1]]) for row in rows],
            "z": [row["mean_f1"] for row in rows],
            "text": [f"{row['mean_f1']:.1f} ({row['scored']})" for row in rows],
            "texttemplate": "%{text}",
            "hoverinfo": "skip",
            "colorscale": [[0, "#eef4fa"], [1, "#7db4e0"]],
            "textfont": {"color": "#1c2530"},
            "showscale": False,
        }
        chart = _chart("Mean F1 (trials)", [trace], keys[1], keys[0])
        across = [html.escape(name) for name in table.shown.columns[1:]]
        chart["layout"]["xaxis"] |= {"type": "category", "categoryarray": across, "showgrid": False}
        chart["layout"]["yaxis"] |= {"type": "category", "showgrid": False}
        charts += [chart] if rows else []
    return charts


def timeline(evidence: Evidence) -> Chart:
    """A lane for each slot of each node."""
    spells = [(spell, trial) for trial in evidence.trials for spell in trial.spells if spell.node]
    free_at: dict[str, list[float]] = {}
    bars: dict[str, list[Line]] = {}
    for spell, trial in sorted(spells, key=lambda pair: pair[0].began):
        lanes = free_at.setdefault(spell.node, [])
        lane = next((n for n, moment in enumerate(lanes) if moment <= spell.began), len(lanes))
        lanes[lane : lane + 1] = [spell.ended]
        name, text = f"{_label(spell.node)} {lane + 1}", f"trial {trial.number}"
        bar = [(spell.began / 60, name, text), (spell.ended / 60, name, text)]
        bars.setdefault(trial.state, []).append(bar)
    marker = {"symbol": "line-ns", "size": 14, "line": {"color": "white", "width": 1}}
    data = [
        _lines(state, lines, _STATES.get(state, RED), "lines+markers", width=12)
        | {"marker": marker}
        for state, lines in bars.items()
    ]
    chart = _chart("Timeline by node and slot", data, "minutes", "")
    names = [
        f"{_label(node)} {n + 1}" for node in sorted(free_at) for n in range(len(free_at[node]))
    ]
    chart["layout"]["yaxis"] |= {"type": "category", "categoryarray": names[::-1]}
    chart["layout"]["yaxis"]["range"] = [-0.5, len(names) - 0.5]
    return chart | {"wide": True, "height": 130 + 20 * len(names)}


def scores_by_group(name: str, groups: list[dict[str, Any]]) -> Chart:
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": [f"{_label(each['group'])} ({each['questions']:,})" for each in groups],
        "x": [each["f1"] for each in groups],
        "texttemplate": "%{x:.1f}",
        "marker": {"color": BLUE},
    }
    chart = _chart(f"F1 by {name} (questions)", [trace], "", "")
    chart["layout"]["yaxis"] |= {"type": "category", "autorange": "reversed"}
    chart["layout"]["xaxis"]["range"] = [0, 100]
    return chart


def _by_state(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in reversed(list(trials)):  # the best are drawn last, on top
        groups.setdefault(trial.state, []).append(trial)
    return groups


def _label(value: Any) -> str:
    """plotly reads tags in its labels."""
    return html.escape(cell("", value), quote=False)


def _lines(
    name: str, lines: Sequence[Line], colour: str, mode: str = "lines", **look: Any
) -> Chart:
    points = [point for line in lines for point in (*line, (None, None, None))]
    x, y, text = ([point[n] for point in points] for n in range(3))
    style = {"line": {"color": colour, **look}, "marker": {"color": colour, "size": 6}}
    return {"type": "scatter", "mode": mode, "name": name, "x": x, "y": y, "text": text, **style}


def _chart(title: str, data: list[Chart], x: str, y: str) -> Chart:
    def axis(label: str) -> dict[str, Any]:
        return {
            "title": {"text": label},
            "automargin": True,
            "zeroline": False,
            "exponentformat": "e",
            "minorloglabels": "complete",
        }

    layout = {"xaxis": axis(x) | {"exponentformat": "SI"}, "yaxis": axis(y)}
    return {"title": title, "data": data, "layout": layout}
