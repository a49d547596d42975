"""`model.encoder: auto`: a choice of models that already answer in the data's language."""

from collections.abc import Iterator
from typing import Any

from qa_models.data.files.base_models import base_model_folder, import_transformers
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from qa_models.readers import encoders
from qa_models.scoring import languages
from search_spaces.tree import Node

AUTO = "auto"
# The best on SQuAD come first, each with its parameters, rounded down. docs/fine-tuning.md has
# their licences. No English one is slower than DistilBERT.
ENGLISH = {
    "deepset/tinyroberta-squad2": 81_000_000,
    "deepset/minilm-uncased-squad2": 33_000_000,
    "distilbert/distilbert-base-cased-distilled-squad": 65_000_000,
}
MULTILINGUAL = {
    languages.MULTILINGUAL_MODEL: 277_000_000,
    "deepset/xlm-roberta-base-squad2-distilled": 277_000_000,
}


def has_auto(model: Node) -> bool:
    return any(_auto_encoders(model))


def expand_auto(model: Node, data: DataConfig, max_parameters: int | None) -> list[str]:
    """Put the models that can be had in the place of each `auto`. Returns notes on the others."""
    nodes, notes = list(_auto_encoders(model)), list[str]()
    if not nodes:
        return notes
    import_transformers()
    # One English model is among the multilingual ones, for text that only seems to be foreign.
    is_english = languages.is_english(data.read("train").questions)
    sizes = ENGLISH if is_english else MULTILINGUAL | dict([next(iter(ENGLISH.items()))])
    names = list(sizes)
    if max_parameters and not any(_settings(model, "blocks")):
        fitting = [name for name in names if sizes[name] <= max_parameters]
        names = fitting or [min(names, key=sizes.__getitem__)]
    usable = []
    for name in names:
        try:
            encoders.sizes(base_model_folder(name), name)
            usable.append(name)
        except InputError as error:
            notes.append(f"model.encoder: one model is left out. {error}")
    if not usable:
        causes = " ".join(note.partition(". ")[2] for note in notes)
        raise nodes[0].place.error(f"model.encoder: none of the models can be had. {causes}")
    for node in nodes:
        listed = (usable if name == AUTO else [name] for name in encoder_names(node.plain()))
        options = list(dict.fromkeys(name for each in listed for name in each))
        node.value = Node.of({"choice": options} if options[1:] else options[0], node.place).value
    return notes


def _auto_encoders(model: Node) -> Iterator[Node]:
    return (node for node in _settings(model, "encoder") if AUTO in encoder_names(node.plain()))


def _settings(node: Node, key: str) -> Iterator[Node]:
    """The nodes of a setting, in every branch."""
    if isinstance(node.value, dict):
        for name, child in node.value.items():
            yield from [child] if name == key else _settings(child, key)
    elif isinstance(node.value, list):
        for child in node.value:
            yield from _settings(child, key)


def encoder_names(plain: Any) -> list[str]:
    """The names that a setting gives, alone or as a choice; none if it gives anything else."""
    options = plain["choice"] if isinstance(plain, dict) and list(plain) == ["choice"] else [plain]
    is_names = isinstance(options, list) and all(isinstance(each, str) for each in options)
    return options if is_names else []
