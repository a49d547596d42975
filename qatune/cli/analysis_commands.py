"""`table`, `audit`, `report` and `export`."""

from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import qatune
from cluster.logs import get_logger
from qatune.analysis.audit.findings import best_sentences
from qatune.analysis.optuna_export import optuna_storage
from qatune.analysis.run import Run
from qatune.analysis.tables import queries
from qatune.analysis.tables.views import VIEWS
from qatune.cli.json_output import print_json
from qatune.cli.options import (
    ColumnOption,
    DeviceOption,
    Format,
    FormatOption,
    LanguageOption,
    OverwriteOption,
    RunArgument,
    TrustCodeOption,
    is_stdout,
    named_columns,
)
from qatune.cli.terminal import console, leaderboard, plain_table, say, wide_scores
from qatune.io.outputs.inputs import run_inputs

logger = get_logger(__name__)


class TableFormat(StrEnum):
    text = "text"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


def table(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="One, or several to compare.")
    ],
    view: Annotated[str | None, typer.Option(help=f"One of {', '.join(VIEWS)}.")] = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY[,KEY]", help="A marginal or a cross-table.")
    ] = None,
    at_best: Annotated[
        str | None, typer.Option(metavar="KEY", help="With --by: each value at its own best KEY.")
    ] = None,
    rung: Annotated[str | None, typer.Option(help="first, last, 1, 2... or its examples.")] = None,
    where: Annotated[list[str] | None, typer.Option(help="A filter, such as 'lr<0.01'.")] = None,
    sort: Annotated[str | None, typer.Option(metavar="KEY", help="-KEY reverses it.")] = None,
    top: Annotated[int | None, typer.Option(metavar="N", help="Only the first N rows.")] = None,
    output: Annotated[TableFormat, typer.Option("--format")] = TableFormat.text,
) -> None:
    """Print a run's trials, best first, or another view of them."""
    records = [_load(run).record for run in runs]
    query = queries.Query(view, by or (), rung, where or (), sort, top, at_best)
    found = queries.table(records, query)
    if output is TableFormat.json:
        return print_json(found.rows)
    if output is not TableFormat.text:
        return print(getattr(found, output)(), end="")
    console().print(found.title + "\n")
    is_leaderboard = "trial" in found.columns and "em" in found.columns
    if is_leaderboard and "gain" not in found.columns:
        settings = [key for key in found.columns if "." in key]
        console().print(leaderboard(found.rows, settings, "proposer" in found.columns))
    elif is_leaderboard or "predicted" in found.columns:
        console().print(wide_scores(found))
    elif found.rows:
        console().print(plain_table(found.shown))
    for row in found.rows:
        if is_leaderboard and row["state"] in ("diverged", "collapsed", "out_of_memory", "failed"):
            say(
                f"Trial {row['trial']} {row['state'].replace('_', ' ')}: {row['reason']}", wrap=True
            )
    for note in found.shown.notes:
        say(note, wrap=True)
    return None


def audit(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the spec; by default RUN/next.yaml.")
    ] = None,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
    everything: Annotated[bool, typer.Option("--all", help="Add all the findings.")] = False,
) -> None:
    """Say what a run gave, whether it was worth it, and what to do next."""
    loaded = _load(run)
    try:
        written = str(loaded.write_next_spec(out, overwrite=overwrite))
    except qatune.InputError as error:
        if out is not None:
            raise
        written = None  # the findings of a read-only run are still of use
        logger.warning(f"{error} To get the spec to search next, give --out FILE.")
    if output is Format.json:
        findings = [*map(asdict, loaded.findings())]
        print_json({"verdict": asdict(loaded.verdict()), "findings": findings, "next": written})
    elif not is_stdout(out):
        say(str(loaded.verdict()))
        if everything:
            _show_findings(loaded)
        if written and (everything or out):
            say(f"\nThe spec to search next is in {written}")


def _show_findings(run: Run) -> None:
    say("")
    for finding in run.findings():
        say(f"{'!' if finding.concern else '-'} {finding.text}", wrap=True)
    for sentence in best_sentences(run.record):
        say(f"- {sentence}", wrap=True)


def report(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default RUN/report.html.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep it up to date until the search ends.")
    ] = False,
    every: Annotated[float, typer.Option(metavar="SECONDS", help="With --follow.")] = 30,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a run's report, as one HTML file that works offline."""
    loaded = _load(run)
    if follow:
        reports = loaded.follow_report(out, every, overwrite=overwrite)
    else:
        reports = iter([loaded.report(out, overwrite=overwrite)])
    written = next(reports)
    if output is Format.text and not is_stdout(out):
        say(f"Wrote {written}" + (", which will follow the search to its end." if follow else ""))
    list(reports)
    if output is Format.json:
        print_json({"report": str(written)})


def export(
    run: Annotated[str, typer.Argument(metavar="RUN|MODEL", help="A run; for --onnx, a model.")],
    optuna: Annotated[
        str | None, typer.Option(metavar="STORAGE", help="An SQLite file, or a database URL.")
    ] = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="For the curves.")
    ] = None,
    onnx: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="For a model that needs no torch.")
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="Faster and smaller, but some answers change.")
    ] = False,
    data: Annotated[
        str | None, typer.Option(metavar="FILE", help="Questions to check --onnx on.")
    ] = None,
    column: ColumnOption = None,
    language: LanguageOption = None,
    trust_code: TrustCodeOption = False,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Export a run for optuna-dashboard or TensorBoard, or a model as ONNX."""
    if onnx is None:
        if int8 or data or column or language or trust_code:
            raise qatune.InputError(
                "--int8, --data, --column, --language and --trust-code need --onnx FOLDER."
            )
        return _export_run(run, optuna, tensorboard, overwrite, output)
    if optuna or tensorboard:
        raise qatune.InputError("--onnx takes a model, and --optuna and --tensorboard take a run.")
    columns = named_columns(column)
    result = qatune.export_onnx(
        run,
        onnx,
        int8=int8,
        data=data,
        columns=columns,
        language=language,
        trust_code=trust_code,
        warn=logger.warning,
        device=device,
        overwrite=overwrite,
    )
    if output is Format.json:
        return print_json(asdict(result) | {"folder": str(result.folder)})
    return say("\n".join(result.sentences()))


def _export_run(
    run: str, optuna: str | None, tensorboard: Path | None, overwrite: bool, output: Format
) -> None:
    if not (optuna or tensorboard):
        raise qatune.InputError(
            "give --optuna STORAGE, --tensorboard FOLDER, or both; or for a model, --onnx FOLDER."
        )
    loaded, written = _load(run), {}
    if optuna:  # refuse it before anything is written
        optuna_storage(optuna, run_inputs(loaded.record), overwrite)
    if tensorboard:
        loaded.to_tensorboard(tensorboard, overwrite=overwrite)
        written["tensorboard"] = str(tensorboard)
        say(f"Wrote curves to {tensorboard}", stderr=output is Format.json)
    if optuna:
        written["study"] = study = loaded.to_optuna(optuna, overwrite=overwrite)
        say(f"Added the study {study} to the Optuna storage.", stderr=output is Format.json)
    if output is Format.json:
        print_json(written)


def _load(run: str) -> Run:
    loaded = qatune.load_run(run)
    for note in loaded.record.notes:
        logger.warning(note)
    return loaded
