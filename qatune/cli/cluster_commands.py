"""`submit`, `status`, `stop`, `logs` and `launch-files`."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import qatune
from cluster.logs import is_quiet
from cluster.run.time_budget import unfinished_fit
from cluster.spec.settings import show_duration
from cluster.workflows.status import Status, statuses
from qatune.cli.json_output import print_json
from qatune.cli.options import (
    Format,
    FormatOption,
    OverwriteOption,
    RunArgument,
    SetOption,
    SpecArgument,
)
from qatune.cli.terminal import say
from trainables.storage import Location

_FOLLOW_SECONDS = 3
JobsAddressOption = Annotated[
    str | None, typer.Option(metavar="URL", help="The Jobs API, if another machine submitted RUN.")
]
FitTimeOption = Annotated[
    str | None, typer.Option(help="Run `fit` with this time, such as 8h, in place of `search`.")
]


def submit(
    spec: SpecArgument,
    out: Annotated[
        str, typer.Option(metavar="RUN", help="A shared folder, or s3://BUCKET/PREFIX.")
    ],
    address: Annotated[
        str, typer.Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="The Jobs API.")
    ] = "http://127.0.0.1:8265",
    changes: SetOption = None,
    output: FormatOption = Format.text,
    time: FitTimeOption = None,
) -> None:
    """Send a search to a cluster's Jobs API, and return."""
    run = qatune.submit(spec, out, changes or (), address=address, time=time)
    show_submitted(run.folder, output)


def show_submitted(run: Location, output: Format) -> None:
    from cluster.workflows.submission import shipped_files  # which imports torch

    files = shipped_files(run)
    if output is Format.json:
        return print_json({"run": str(run), **asdict(qatune.status(run)), "shipped": files})
    say("\n  ".join(["Shipped qatune's code" + (", and:" if files else "."), *files]))
    return say(f"Submitted. Next: qatune status {shlex.quote(str(run))} --follow")


def status(
    run: RunArgument,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Until the run ends; exit with 1 if it failed.")
    ] = False,
    address: JobsAddressOption = None,
    output: FormatOption = Format.text,
) -> None:
    """Say how a run is doing."""
    shown = ""
    for found in statuses(run, address):
        last, line = not (follow and found.active), _line(found)
        is_result = last and output is Format.text
        is_progress = not last and line != shown and not is_quiet()
        if is_result or is_progress:
            say(f"[{show_duration(found.seconds)}] {line}", stderr=output is Format.json)
        if last:
            break
        shown = line
        time.sleep(_FOLLOW_SECONDS)
    if output is Format.json:
        print_json(asdict(found))
    if follow and found.state != "finished":
        raise typer.Exit(1 if found.state == "failed" else 130)


def _line(found: Status) -> str:
    parts = [found.state, ", ".join(f"{n} {state}" for state, n in found.trials.items())]
    if leader := found.leader:
        score = f"F1 {leader['f1']:.1f} at {leader['examples']:,} by {leader['rule']}"
        parts.append(f"leader {leader['trial']}, {score}")
    if found.job:
        parts.append(f"job {found.job['id']} {found.job['state']}")
    return " | ".join(filter(None, [*parts, found.message]))


def stop(run: RunArgument, address: JobsAddressOption = None) -> None:
    """Interrupt a run, wherever it is driven from."""
    if not qatune.stop(run, address=address):
        return say("It is not going.")
    record = qatune.load_run(run).record
    if record.info.finished and not unfinished_fit(record.folder):
        return say("Stopped. The same `qatune retrain` goes on from here.")
    return say(f"Stopped. Continue with: qatune resume {shlex.quote(run)}")


def logs(
    run: RunArgument,
    trial: Annotated[int | None, typer.Argument(metavar="[TRIAL]", help="Its number.")] = None,
    address: JobsAddressOption = None,
) -> None:
    """Print a trial's output and traceback, or a submitted run's output."""
    say(qatune.logs(run, trial, address=address))


Text = str | None


def launch_files(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="kuberay, slurm, aws or gcp.")],
    spec: SpecArgument,
    out: Annotated[
        Path | None, typer.Option(help="A new folder; by default launch-TARGET.")
    ] = None,
    changes: SetOption = None,
    run: Annotated[Text, typer.Option(help="Where the run is stored; s3://... in a cloud.")] = None,
    nodes: Annotated[int | None, typer.Option(help="That run trials; 2 by default.")] = None,
    trials_per_node: Annotated[int | None, typer.Option(help="By default one GPU's, or 4.")] = None,
    image: Annotated[Text, typer.Option(help="The image's name; for Slurm, a .sif file.")] = None,
    volume_claim: Annotated[Text, typer.Option(help="kuberay: holds the run.")] = None,
    account: Annotated[Text, typer.Option(help="slurm.")] = None,
    partition: Annotated[Text, typer.Option(help="slurm.")] = None,
    time_limit: Annotated[
        Text, typer.Option(help="slurm: of one job; 12:00:00 by default.")
    ] = None,
    venv: Annotated[Text, typer.Option(help="slurm: made if it does not exist.")] = None,
    region: Annotated[Text, typer.Option(help="aws, gcp.")] = None,
    project: Annotated[Text, typer.Option(help="gcp.")] = None,
    machine: Annotated[Text, typer.Option(help="aws, gcp: the workers' machine type.")] = None,
    zone: Annotated[Text, typer.Option(help="aws, gcp: by default, one with that type.")] = None,
    spot: Annotated[bool, typer.Option("--spot", help="aws, gcp: spot workers.")] = False,
    data_in_image: Annotated[
        bool, typer.Option("--data-in-image", help="Put the spec and its data into the image.")
    ] = False,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
    time: FitTimeOption = None,
) -> None:
    """Write ready files that launch a search on a cluster."""
    folder = out or Path(f"launch-{target}")
    commands = qatune.launch_files(
        target,
        spec,
        folder,
        changes or (),
        overwrite=overwrite,
        run=run,
        nodes=nodes,
        trials_per_node=trials_per_node,
        image=image,
        volume_claim=volume_claim,
        account=account,
        partition=partition,
        time_limit=time_limit,
        venv=venv,
        region=region,
        project=project,
        machine=machine,
        zone=zone,
        spot=spot,
        data_in_image=data_in_image,
        time=time,
    )
    from cluster.launch.bundle import MANIFEST, user_files  # which imports torch

    files = user_files(folder.expanduser())
    if output is Format.json:
        return print_json({"folder": str(folder.absolute()), "next": commands, "shipped": files})
    say("\n  ".join([f"Copied qatune's code and these files. {MANIFEST} lists all.", *files]))
    return say("\n  ".join([f"Wrote {folder}. Next:", *commands]))
