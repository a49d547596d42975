"""The arguments that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from qa_models.data.schema.columns import ROLES
from qa_models.errors import InputError
from qa_models.scoring.rules import RULES
from qatune.cli.json_output import only_json
from qatune.io.outputs.targets import descriptor_of
from search_spaces.yaml_io import presets

OWN_PROCESS = object()  # marks a command that runs as its own process, not inside a program


class Format(StrEnum):
    text = "text"
    json = "json"


def _reserve_output(context: typer.Context, chosen: Format) -> Format:
    if chosen is Format.json:
        context.with_resource(only_json(until_exit=context.obj is OWN_PROCESS))
    return chosen


SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help=f"A YAML file, or a preset: {', '.join(presets())}.")
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A search's folder, or s3://...")]
AddressOption = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="A running Ray cluster to join, or auto.")
]
AnyAddressOption = Annotated[
    str | None,
    typer.Option(help="A cluster to join (HOST:PORT, auto), a Jobs API (http://...), or local."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, such as train.lr=3e-4."),
]
FormatOption = Annotated[
    Format,
    typer.Option("--format", callback=_reserve_output, help="With json, only JSON is printed."),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="ROLE=NAME", help=f"Which column or key holds the {', '.join(ROLES)}."
    ),
]
OverwriteOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace whatever is in the output's place, but an input."),
]
TrustCodeOption = Annotated[
    bool, typer.Option("--trust-code", help="Import a reader that is not qatune's own.")
]
DeviceOption = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda[:N]", help="Where the model runs.")
]
LanguageOption = Annotated[
    str | None,
    typer.Option(
        metavar="CODE",
        help=f"Whose rules score, if not the script's: {', '.join(filter(None, RULES))}.",
    ),
]


def named_columns(given: list[str] | None) -> dict[str, str]:
    """`--column context=review` as `{"context": "review"}`."""
    columns: dict[str, str] = {}
    for each in given or []:
        role, equals, name = each.partition("=")
        if not equals:
            raise InputError(f"--column {each}: expected ROLE=NAME, such as context={each}.")
        if columns.setdefault(role.strip(), name) != name:
            raise InputError(f"--column names two columns for {role}.")
    return columns


def is_stdout(out: Path | None) -> bool:
    """Whether `out` is standard output, in which case messages must go elsewhere."""
    return out is not None and descriptor_of(out) == 1
