"""`data`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import qatune
from cluster.logs import get_logger
from qatune.cli.json_output import print_json
from qatune.cli.options import (
    ColumnOption,
    Format,
    FormatOption,
    LanguageOption,
    OverwriteOption,
    is_stdout,
    named_columns,
)
from qatune.cli.terminal import say

logger = get_logger(__name__)


def data(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Questions, in any format.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A clean copy: .jsonl, .csv or .parquet.")
    ] = None,
    vectors: Annotated[str | None, typer.Option(metavar="FILE", help="For coverage.")] = None,
    column: ColumnOption = None,
    language: LanguageOption = None,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
) -> None:
    """Inspect a data file, and write a clean copy of it."""
    figures = qatune.inspect_data(
        file, out, vectors, columns=named_columns(column), language=language, overwrite=overwrite
    )
    for note in figures["notes"]:
        logger.warning(note)
    if output is Format.json:
        return print_json(figures)
    for label, text in _lines(figures).items():
        say(f"{label:<16} {text}", stderr=is_stdout(out))
    return say(f"Wrote {figures['written']:,} questions to {out}", is_stdout(out)) if out else None


def _lines(figures: dict[str, Any]) -> dict[str, str]:
    counts = {name: value for name, value in figures.items() if isinstance(value, int)}
    lines = {name: f"{count:,}" for name, count in counts.items() if name != "written"}
    for name, spread in figures["lengths"].items():
        if spread:
            text = "median {median:,}, 99% up to {p99:,}, longest {max:,}".format(**spread)
            lines[f"{name} words"] = text
    if coverage := figures["vector_coverage"]:
        text = "{tokens:.1f}% of the text, {words:.1f}% of distinct words".format(**coverage)
        lines["vector coverage"] = text
    return lines | {
        "chance loss": f"{figures['chance_loss']:.2f}",
        "scored by": f"the rules of {figures['rule']}",
    }
