"""Detect a column of answer offsets by its values, when its name is not recognised."""

from collections.abc import Iterable, Mapping
from typing import Any

from qa_models.data.examples.questions import Question
from qa_models.data.schema.cells import as_list, parse_offsets, whole_number

_MIN_SHARE = 0.8  # of the answers without an offset, which must be found at the column's offsets
_MAX_CELL_CHARACTERS = 40  # enough for a start and an end


class OffsetColumns:
    """Tracks, row by row, the unused columns whose number is the offset of the row's answer."""

    def __init__(self) -> None:
        self._rows = 0
        self._fits: dict[str, dict[int, int]] = {}  # by column, from a row's number to its offset

    def add(
        self, number: int, question: Question, cells: Mapping[str, Any], unused: Iterable[str]
    ) -> None:
        if not question.answers or question.answers[0].start is not None:
            return
        self._rows += 1
        for name in unused:
            start = _first_number(cells[name])
            if start is not None and question.context.startswith(question.answers[0].text, start):
                self._fits.setdefault(name, {})[number] = start

    def best(self) -> tuple[str, dict[int, int]] | None:
        """The best offset column, if any, with its matching offsets by row number."""
        found = [
            (name, starts)
            for name, starts in self._fits.items()
            if len(starts) >= _MIN_SHARE * self._rows and any(starts.values())
        ]
        return max(found, key=lambda each: len(each[1]), default=None)


def _first_number(cell: Any) -> int | None:
    if isinstance(cell, str) and len(cell) > _MAX_CELL_CHARACTERS:
        return None
    number = whole_number(next(iter(as_list(parse_offsets(cell))), None))
    return number if number is not None and number >= 0 else None
