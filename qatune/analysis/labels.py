"""Values of settings as text, with as many digits as it takes to tell them apart."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from search_spaces.display import show


class Labels:
    """Formats the values of one setting, so that no two different floats look alike."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._texts = {value: show(value) for value in values if type(value) is float}
        for digits in range(4, 18):
            counts = Counter(self._texts.values())
            alike = [value for value, text in self._texts.items() if counts[text] > 1]
            if not alike:
                break
            self._texts |= {value: f"{value:.{digits}g}" for value in alike}

    def __call__(self, value: Any) -> str:
        return self._texts[value] if type(value) is float and value in self._texts else show(value)


def labels_of(configs: Sequence[Mapping[str, Any]], keys: Iterable[str]) -> dict[str, Labels]:
    return {key: Labels(config.get(key) for config in configs) for key in keys}


def short(key: str) -> str:
    """`lr` for `train.lr`."""
    return "model" if key == "model.name" else key.rpartition(".")[2]


def settings_text(
    config: Mapping[str, Any], keys: Sequence[str], labels: Mapping[str, Labels] | None = None
) -> str:
    """Some settings of a config on one line, as in `qanet lr=0.001 heads=4`."""
    texts = {key: (labels or {}).get(key, show)(config[key]) for key in keys if key in config}
    return " ".join(
        text if key == "model.name" else f"{short(key)}={text}" for key, text in texts.items()
    )
