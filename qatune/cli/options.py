"""The arguments that several commands share."""

import json
from enum import StrEnum
from typing import Annotated, Any

import typer

from search_spaces.loading import presets


class Format(StrEnum):
    text = "text"
    json = "json"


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
FormatOption = Annotated[Format, typer.Option("--format", help="With json, only JSON is printed.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))
