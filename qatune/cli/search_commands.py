"""`check`, `fit`, `search` and `resume`."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated

import typer

import qatune
from cluster.logs import get_logger
from cluster.run.best import read_best
from cluster.run.time_budget import unfinished_fit
from qatune.analysis.labels import settings_text
from qatune.analysis.run import Run
from qatune.cli.cluster_commands import show_submitted
from qatune.cli.json_output import print_json
from qatune.cli.model_commands import show_retrained
from qatune.cli.options import (
    AddressOption,
    AnyAddressOption,
    Format,
    FormatOption,
    RunArgument,
    SetOption,
    SpecArgument,
)
from qatune.cli.progress import SearchDisplay, show_plan, show_smoke
from qatune.cli.terminal import say

logger = get_logger(__name__)

TrackOption = Annotated[
    list[str] | None,
    typer.Option(metavar="mlflow|wandb", help="Keep a run for each trial in this tracker."),
]
NewRunOption = Annotated[
    str | None, typer.Option(metavar="RUN", help="A new folder or s3://...; by default runs/NAME.")
]
ResumeOption = Annotated[
    bool, typer.Option("--resume", help="Continue RUN if it exists, as a restarted job must.")
]


def check(
    spec: SpecArgument,
    changes: SetOption = None,
    sample: Annotated[int, typer.Option(min=0, help="Show this many sampled configs.")] = 0,
    smoke: Annotated[
        bool, typer.Option("--smoke", help="Run a few steps of the largest configs.")
    ] = False,
    address: AddressOption = None,
    output: FormatOption = Format.text,
) -> None:
    """Validate a spec and its data, and print the plan."""
    plan = qatune.check(spec, changes or (), address=address, smoke=smoke)
    samples = plan.sample(sample)
    if output is Format.json:
        return print_json(
            {"plan": plan.describe(), "rungs": plan.rungs, "notes": plan.notes, "samples": samples}
            | ({"smoke": asdict(plan.smoke)} if plan.smoke else {})
        )
    show_plan(plan, stderr=False)
    for note in plan.notes:
        logger.warning(note)
    if plan.smoke:
        show_smoke(plan.smoke, plan.spec.space.searched_keys())
    for number, config in enumerate(samples, 1):
        say(
            f"sample {number}: "
            + settings_text(config, plan.spec.space.searched_keys() or list(config))
        )
    return None


def fit(
    spec: SpecArgument,
    time: Annotated[str, typer.Option(help="The time for all of it, such as 20m or 8h.")],
    out: NewRunOption = None,
    changes: SetOption = None,
    address: AddressOption = None,
    resume: ResumeOption = False,
    output: FormatOption = Format.text,
    track: TrackOption = None,
) -> None:
    """Search, train the final model and score it, all within a time."""
    overrides = _with_trackers(changes, track)
    with _search_display() as display:
        result = qatune.fit(
            spec, time, out, overrides, address=address, resume=resume, observer=display
        )
    show_retrained(result.run, result.folder, result.details, output)


def search(
    spec: SpecArgument,
    out: NewRunOption = None,
    changes: SetOption = None,
    address: AddressOption = None,
    resume: ResumeOption = False,
    output: FormatOption = Format.text,
    track: TrackOption = None,
) -> None:
    """Search for the best config."""
    with _search_display() as display:
        run = qatune.search(
            spec,
            out,
            _with_trackers(changes, track),
            address=address,
            resume=resume,
            observer=display,
        )
    _show_result(run, output)


def resume(
    run: RunArgument,
    trials: Annotated[int | None, typer.Option(help="Raise the total of trials to this.")] = None,
    time: Annotated[str | None, typer.Option(help="Add this much time, such as 30m.")] = None,
    changes: SetOption = None,
    address: AnyAddressOption = None,
    output: FormatOption = Format.text,
    track: TrackOption = None,
) -> None:
    """Continue an interrupted search or fit, or extend a finished search."""
    with _search_display() as display:
        resumed = qatune.resume(
            run, trials, time, _with_trackers(changes, track), address=address, observer=display
        )
    if display.final and (result := read_best(resumed.record, "result")):
        best = (resumed.record.folder / "best").location
        return show_retrained(resumed, best, result, output)
    if (
        resumed.record.info.finished
        and resumed.winner
        and not unfinished_fit(resumed.record.folder)
    ):
        return _show_result(resumed, output)
    return show_submitted(resumed.folder, output)


def _with_trackers(changes: list[str] | None, track: list[str] | None) -> list[str]:
    return [*(changes or ()), *([f"search.track={json.dumps(track)}"] if track else ())]


@contextmanager
def _search_display() -> Iterator[SearchDisplay]:
    display = SearchDisplay()
    try:
        with display:
            yield display
    except KeyboardInterrupt:
        if display.record:
            say(f"Continue with: qatune resume {shlex.quote(str(display.record.folder))}", True)
        raise


def _show_result(run: Run, output: Format) -> None:
    rows, info = run.rows(), run.record.info
    if output is Format.json:
        winner = rows[0] if run.winner else None
        return print_json(
            {"run": str(run.folder), "seconds": info.seconds, "winner": winner, "trials": rows}
        )
    return say(f"\n{run.verdict()}")
