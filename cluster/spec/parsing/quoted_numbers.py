"""Convert numbers that a spec has in quotes, as a spreadsheet or a template may write them."""

import re
from typing import get_args

from qa_models.reader import WordReaderConfig
from qa_models.readers.registry import READERS
from search_spaces.distributions import KINDS
from search_spaces.tree import Node
from search_spaces.yaml_io import as_number
from trainables.state.config import TrainConfig

_SHARE = re.compile(r" *([0-9]*[.,]?[0-9]+(?:[eE]-[0-9]+)?) *(%?) *")


def unquote_share(data: Node) -> None:
    """Convert a `data.validation` such as "10%" to a number, unless a file has that name."""
    node = data.value.get("validation") if isinstance(data.value, dict) else None
    share = _SHARE.fullmatch(node.value) if node and isinstance(node.value, str) else None
    if node and share and not (node.place.folder / node.value).exists():
        node.value = float(share[1].replace(",", ".")) / (100 if share[2] else 1)


def unquote_numbers(sections: list[Node], own_readers: bool) -> None:
    """Convert strings to numbers for numeric settings, in branches and distributions too.

    With `own_readers`, only the settings common to all readers are converted, since a custom reader
    may take a string for any other.
    """
    kinds = [TrainConfig, *([WordReaderConfig] if own_readers else READERS.values())]
    numeric = {
        key
        for kind in kinds
        for key, field in kind.model_fields.items()
        if {int, float} & {field.annotation, *get_args(field.annotation)}
    }

    def visit(node: Node, key: str) -> None:
        if isinstance(node.value, dict):
            for name, child in node.value.items():
                visit(child, key if name in KINDS else name.rpartition(".")[2])
        elif isinstance(node.value, list):
            for child in node.value:
                visit(child, key)
        elif key in numeric:
            node.value = as_number(node.value)

    for section in sections:
        visit(section, "")
