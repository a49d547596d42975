"""Helpers that build plotly traces and layouts as JSON."""

import html
from collections.abc import Callable, Sequence
from typing import Any

from qatune.analysis.table import cell
from search_spaces.display import show

Chart = dict[str, Any]  # title, data, layout and perhaps a note
Line = Sequence[tuple[Any, Any, str]]  # x, y and the text on hover

BLUE, GREY, RED, ORANGE = "#1f6fb2", "#aab2bb", "#c8402f", "#e08a00"


def tick(value: Any, text: Callable[[Any], str] = show) -> str:
    """A value as a tick label. It is escaped, since plotly interprets HTML tags."""
    return html.escape(cell("", value, text), quote=False)


def lines_trace(
    name: str, lines: Sequence[Line], colour: str, mode: str = "lines", **look: Any
) -> Chart:
    """One trace for many lines, which keeps the charts of large runs quick."""
    points = [point for line in lines for point in (*line, (None, None, None))]
    x, y, text = ([point[n] for point in points] for n in range(3))
    style = {"line": {"color": colour, **look}, "marker": {"color": colour, "size": 6}}
    return {"type": "scatter", "mode": mode, "name": name, "x": x, "y": y, "text": text, **style}


def new_chart(title: str, data: list[Chart], x: str, y: str) -> Chart:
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
