"""Header detection and row naming for tables of text, shared by CSV and Excel."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from qa_models.data.schema.columns import (
    Columns,
    column_option_hint,
    missing_columns_error,
    plain_name,
    role_of,
    roles_of,
)
from qa_models.errors import InputError

MAX_TITLE_ROWS = 30  # at the top of a table, which are searched for the header


@dataclass(frozen=True)
class RequiredColumns:
    """The columns by which a table's header row is recognised."""

    columns: Columns = field(default_factory=dict)  # as the user has named them
    roles: tuple[str, ...] = ("question", "context")  # every row has these

    def is_header(self, cells: list[str]) -> bool:
        return not self._lacking(cells)

    def no_header(self, source: str, top: Iterable[list[str]]) -> InputError:
        """The error for a table without a header. It lists the most header-like row."""

        def likeness(cells: list[str]) -> tuple[int, int]:
            names = [cell for cell in cells if cell.strip()]
            return len(roles_of(names, self.columns).names), min(len(names), 3)

        cells = [cell.strip() for cell in max(top, key=likeness, default=[])]
        return missing_columns_error(source, self._lacking(cells), cells, self.columns)

    def _lacking(self, cells: list[str]) -> list[str]:
        """The roles without a column. One named `meta.key` may be inside the column `meta`."""
        found = roles_of(cells, self.columns).names
        outer = {role: name.partition(".")[0] for role, name in self.columns.items()}
        return [role for role in self.roles if role not in found and outer.get(role) not in cells]


def named_rows(
    header: tuple[str, list[str]],
    rows: Iterable[tuple[str, list[str]]],
    source: str,
    required: RequiredColumns,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield `(place, row)`, each row as a dict by column name with None for empty cells.

    Empty rows and repeated headers are skipped.
    """
    columns = required.columns
    names = _column_names(header[1], f"{source}: {header[0]}", columns)
    roles, plain = roles_of(names, columns).names, [plain_name(cell) for cell in header[1]]
    for place, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        if max(map(len, cells)) < 100 and [plain_name(cell) for cell in cells] == plain:
            continue
        # A row that ends before its answer may be cut short, so it is not called unanswerable.
        row: dict[str, Any] = {
            name: cell if cell.strip() else None for name, cell in zip(names, cells, strict=False)
        }
        for role in required.roles:
            if role in roles and row.get(roles[role]) is None:
                raise InputError(
                    f"{source}: {place}: its {role} is empty. Every row needs its own."
                )
        for role in ("id", "title"):
            if role in roles and row.get(roles[role]):
                row[roles[role]] = row[roles[role]].strip()
        yield place, row


def _column_names(cells: list[str], where: str, columns: Columns) -> list[str]:
    """The header's names, made unique. Raises `InputError` if two columns have the same role."""
    names = [cell.strip() for cell in cells]
    named = {plain_name(name) for name in columns.values()}
    roles = [None if plain_name(name) in named else role_of(name) for name in names]
    if roles.count("id") > 1:  # next to a question_id, a plain id identifies something else
        names = [
            "other id" if name.lower() == "id" and "id" not in named else name for name in names
        ]
    for role in ("question", "context", "answer", "answer_start"):
        alike = [name for name, its in zip(names, roles, strict=True) if its == role]
        # One heading may stand over several answers.
        count = len(set(alike)) if role.startswith("answer") else len(alike)
        if count > 1 and role not in columns:
            raise InputError(
                f"{where}: two columns give the {role}, {alike[0]!r} and {alike[-1]!r}. "
                + column_option_hint([role])
            )
    seen: Counter[str] = Counter()
    for number, name in enumerate(names):
        seen[name] += 1
        if name and seen[name] > 1:
            names[number] = f"{name} {seen[name]}"
    return names
