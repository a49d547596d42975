"""The report's charts of how a search went, and of the retrained model."""

import math
from collections.abc import Iterable
from dataclasses import replace
from operator import itemgetter
from typing import Any

from cluster.run.trial import Trial
from cluster.spec.settings import show_duration
from qatune.analysis.audit.scoreboard import Score
from qatune.analysis.report.traces import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Chart,
    Line,
    lines_trace,
    new_chart,
    tick,
)
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.tables.views import FRONTS, pareto
from trainables.state.progress import Point

_STATES = {"stopped": GREY, "interrupted": ORANGE, "running": "#2a9d8f", "completed": BLUE}
_PALETTE = [BLUE, "#2a9d8f", "#7b5ea7", "#6b8e23", "#4fb3e8"]
_WARM = [RED, ORANGE, "#d65f9b", "#8c564b", "#b8860b"]


def baselines(scores: list[Score]) -> Chart:
    """Chart the baselines beside the winner, which is last.

    A baseline that was scored on other questions stands beside the winner's score on those.
    """
    *others, winner = scores
    bars = []
    for where in dict.fromkeys(each.scored_on for each in others):
        same = [each for each in others if each.scored_on == where]
        ours = replace(winner, f1=same[0].f1 + (same[0].gain or 0), scored_on=where, interval=None)
        bars += [replace(each, interval=None) for each in same]
        bars.append(winner if where == winner.scored_on else ours)
    ends = [(bar.f1, *(bar.interval or (bar.f1, bar.f1))) for bar in bars]
    costs = [f", {show_duration(bar.seconds)}" if bar.seconds else "" for bar in bars]
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": [f"{b.name}<br>({b.scored_on}{cost})" for b, cost in zip(bars, costs, strict=True)],
        "x": [bar.f1 for bar in bars],
        "error_x": {
            "width": 0,  # or a bar with no interval would get caps too
            "array": [high - f1 or None for f1, _, high in ends],
            "arrayminus": [f1 - low or None for f1, low, _ in ends],
        },
        "texttemplate": "%{x:.1f}",
        "insidetextanchor": "start",
        "marker": {"color": [BLUE if bar.name == winner.name else GREY for bar in bars]},
    }
    chart = new_chart("The winner and the baselines, with their compute", [trace], "F1", "")
    chart["layout"]["yaxis"] |= {"type": "category", "autorange": "reversed"}
    return chart | {"height": 90 + 60 * len(bars)}


def best_so_far(evidence: Evidence) -> Chart:
    """Chart the best F1 so far against compute.

    A line for each rung, since scores from different rungs do not compare.
    """
    data, spent, trials = [], 0.0, evidence.trials
    events = sorted(
        (
            _search_time(trial, scores.seconds),
            scores.seconds - before,
            rung,
            scores.f1,
            trial.number,
        )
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
        data.append(lines_trace(name, [whole], colour, "lines+markers", shape="hv"))
    return new_chart("Best so far, at each rung", data, "compute (slot-minutes)", "validation F1")


def _search_time(trial: Trial, seconds: float) -> float:
    """The time on the search's clock at which a trial had trained for `seconds`."""
    for attempt in trial.spells:
        if seconds <= attempt.ended - attempt.began:
            return attempt.began + seconds
        seconds -= attempt.ended - attempt.began
    return trial.spells[-1].ended if trial.spells else 0.0


def learning_curves(evidence: Evidence) -> Chart:
    data = []
    for state, trials in _by_state(evidence.trials).items():
        curves = [[(e.examples, e.f1, f"trial {t.number}") for e in t.evaluations] for t in trials]
        colour = _STATES.get(state, RED)
        data.append(lines_trace(state, curves, colour, "lines+markers", width=1))
        if state not in ("completed", "running"):
            ends = lines_trace(state, [curve[-1:] for curve in curves], colour, "markers")
            data.append(ends | {"showlegend": False, "marker": {"symbol": "x", "color": colour}})
    chart = new_chart(
        "Learning curves; a cross marks a stop", data, "examples (rungs)", "validation F1"
    )
    rungs = {"type": "log", "tickvals": evidence.info.rungs, "tickformat": ",", "gridcolor": GREY}
    chart["layout"]["xaxis"] |= rungs
    return chart


def health(histories: list[tuple[Trial, list[Point]]]) -> list[Chart]:
    """Chart the loss, the gradient and parameter norms, and the learning rate of some trials."""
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
            data.append(lines_trace(label, [curve], colours[number % len(colours)], width=1.5))
        chances = [point.chance for _, history in histories for point in history]
        if name == "loss" and chances:
            level, end = sum(chances) / len(chances), max(x for t in data for x in t["x"] if x)
            line = [(0, level, "chance"), (end, level, "chance")]
            data.append(lines_trace("chance", [line], "#222", dash="dot"))
        chart = new_chart(title, data, "examples", "")
        spread = max((y for t in data for y in t["y"] if y), default=0) > 3 * max(
            chances, default=0
        )
        chart["layout"]["yaxis"]["type"] = "log" if name != "loss" or spread else "linear"
        charts.append(chart)
    return charts


def fronts(evidence: Evidence, rung: int) -> list[Chart]:
    """Chart the Pareto fronts of F1 against latency and against size."""
    rows, found = pareto(evidence, rung).rows, []
    for cost, name, unit in (("latency_ms", "latency", "ms"), ("parameters", "size", "parameters")):
        known = sorted((row for row in rows if row[cost]), key=itemgetter(cost))
        points = [(row[cost], row["f1"], f"trial {row['trial']}") for row in known]
        front = [point for point, row in zip(points, known, strict=True) if row[FRONTS[cost]]]
        data = [
            lines_trace("trials", [points], GREY, "markers"),
            lines_trace("front", [front], BLUE, "lines+markers", shape="hv"),
        ]
        if points:
            found.append(new_chart(f"F1 against {name}", data, unit, "F1"))
            # Among models of nearly one size, the ticks would need eight digits to differ.
            found[-1]["layout"]["xaxis"]["rangemode"] = "tozero"
    return found


def timeline(evidence: Evidence) -> Chart:
    """Chart when each trial ran, with a lane for each slot of each node."""
    attempts = [
        (attempt, trial) for trial in evidence.trials for attempt in trial.spells if attempt.node
    ]
    free_at: dict[str, list[float]] = {}
    bars: dict[str, list[Line]] = {}
    for attempt, trial in sorted(attempts, key=lambda pair: pair[0].began):
        lanes = free_at.setdefault(attempt.node, [])
        lane = next((n for n, moment in enumerate(lanes) if moment <= attempt.began), len(lanes))
        lanes[lane : lane + 1] = [attempt.ended]
        name, text = f"{tick(attempt.node)} {lane + 1}", f"trial {trial.number}"
        bar = [(attempt.began / 60, name, text), (attempt.ended / 60, name, text)]
        bars.setdefault(trial.state, []).append(bar)
    marker = {"symbol": "line-ns", "size": 14, "line": {"color": "white", "width": 1}}
    data = [
        lines_trace(state, lines, _STATES.get(state, RED), "lines+markers", width=12)
        | {"marker": marker}
        for state, lines in bars.items()
    ]
    chart = new_chart("Timeline by node and slot", data, "minutes", "")
    names = [f"{tick(node)} {n + 1}" for node in sorted(free_at) for n in range(len(free_at[node]))]
    chart["layout"]["yaxis"] |= {"type": "category", "categoryarray": names[::-1]}
    chart["layout"]["yaxis"]["range"] = [-0.5, len(names) - 0.5]
    return chart | {"wide": True, "height": 130 + 20 * len(names)}


def scores_by_group(name: str, groups: list[dict[str, Any]]) -> Chart:
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": [f"{tick(each['group'])} ({each['questions']:,})" for each in groups],
        "x": [each["f1"] for each in groups],
        "texttemplate": "%{x:.1f}",
        "marker": {"color": BLUE},
    }
    chart = new_chart(f"F1 by {name} (questions)", [trace], "", "")
    chart["layout"]["yaxis"] |= {"type": "category", "autorange": "reversed"}
    chart["layout"]["xaxis"]["range"] = [0, 100]
    return chart


def _by_state(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in reversed(list(trials)):  # the best are drawn last, on top
        groups.setdefault(trial.state, []).append(trial)
    return groups
