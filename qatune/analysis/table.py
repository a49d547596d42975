"""`Table`, and its output as a DataFrame, CSV, Markdown or LaTeX."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cluster import text
from qatune.analysis.labels import Labels
from search_spaces.display import show

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]
_DIGITS = {"f1": 1, "em": 1, "mean_f1": 1, "best_f1": 1, "test_f1": 1, "test_em": 1, "seconds": 0}
_DIGITS |= {"loss": 2, "mean_loss": 2, "importance": 2, "predicts_next": 2, "predicted": 2}
_DIGITS |= {"estimate": 1, "effect": 1, "behind": 1, "gain": 1, "seed_sd": 1, "latency_ms": 1}


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]  # all that is known, as JSON, CSV and DataFrames have it
    columns: list[str]  # those that a reader is shown
    notes: list[str] = field(default_factory=list)
    grid: "Table | None" = None  # how a cross-table is laid out for a reader

    @property
    def shown(self) -> "Table":
        return self.grid or self

    def all_columns(self) -> list[str]:
        return list(dict.fromkeys([key for row in self.rows for key in row] or self.columns))

    def cells(self) -> list[list[str]]:
        """The shown columns as text. A number is followed by its spread or interval, if it has
        one.
        """
        plain = [key for key in self.columns if key not in _DIGITS]
        labels = {key: Labels(row.get(key) for row in self.rows) for key in plain}
        return [
            [
                cell(key, row.get(key), labels[key]) if key in labels else measured(key, row)
                for key in self.columns
            ]
            for row in self.rows
        ]

    def numeric(self) -> list[bool]:
        return [
            all(type(row.get(key)) in (int, float, type(None)) for row in self.rows)
            for key in self.columns
        ]

    def frame(self) -> "pandas.DataFrame":
        import pandas

        frame = pandas.DataFrame(self.rows, columns=self.all_columns())
        frame.attrs = {"title": self.title, "notes": self.notes}
        return frame

    def csv(self) -> str:
        def safe(value: Any) -> Any:
            return text.spreadsheet(value) if isinstance(value, str) else value

        stream, columns = io.StringIO(), self.all_columns()
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(safe, columns))
        writer.writerows([safe(row.get(key)) for key in columns] for row in self.rows)
        return stream.getvalue()

    def markdown(self) -> str:
        header, *body = self._lines(text.markdown, " | ")
        rule = " | ".join("--:" if number else "---" for number in self.shown.numeric())
        table = "\n".join(f"| {line} |" for line in (header, rule, *body))
        return (
            "\n\n".join([text.markdown(self.title), table, *map(text.markdown, self.shown.notes)])
            + "\n"
        )

    def latex(self) -> str:
        """As a LaTeX table, which needs the booktabs package."""
        header, *body = (f"{line} \\\\" for line in self._lines(_latex, " & "))
        alignment = "".join("r" if number else "l" for number in self.shown.numeric())
        lines = [
            r"\begin{table}",
            r"\centering",
            f"\\caption{{{_latex(' '.join([self.title, *self.shown.notes]))}}}",
            f"\\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _lines(self, escape: Callable[[str], str], separator: str) -> list[str]:
        lines = [self.shown.columns, *self.shown.cells()]
        return [separator.join(map(escape, line)) for line in lines]


def cell(key: str, value: Any, label: Callable[[Any], str] = show) -> str:
    """Format one value, rounded as its column requires."""
    if value is None:
        return "-"
    if key in _DIGITS and type(value) in (int, float):
        return f"{value:z.{_DIGITS[key]}f}"
    return text.printable(label(value))


def measured(key: str, row: Row) -> str:
    """Format a row's value with its uncertainty.

    As `60.1 ± 0.4` with a deviation over seeds, and as `60.1 [59.3, 60.9]` with an interval.
    """
    shown = cell(key, row.get(key))
    if (deviation := row.get(f"{key}_sd")) is not None:
        return f"{shown} ± {cell(key, deviation)}"
    if (low := row.get(f"{key}_low")) is not None:
        return f"{shown} [{cell(key, low)}, {cell(key, row[f'{key}_high'])}]"
    return shown


def _latex(line: str) -> str:
    return text.latex(line).replace("±", r"$\pm$")
