"""A trial's output: a file for each spell, since a stored file cannot be appended to."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from trainables.secrets import redacted
from trainables.storage import Folder

_MOST_CHARACTERS = 200_000


class Log:
    def __init__(self, trial: Folder, spell: int, suffix: str = "") -> None:
        self._folder, self._name = trial / "logs", f"{spell:04d}{suffix}.json"
        self._text = self._saved = ""

    def add(self, line: str) -> None:
        self._text += f"{line}\n"

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Take in what the block prints, warnings included."""
        stream = io.StringIO()
        try:
            with redirect_stdout(stream), redirect_stderr(stream):
                yield
        finally:
            self._text += stream.getvalue()

    def save(self) -> None:
        if self._text != self._saved:
            self._text = redacted(self._text)[-_MOST_CHARACTERS:]
            self._folder.write_json(self._name, self._text.splitlines(), indent=0)
            self._saved = self._text


def read_log(trial: Folder) -> str:
    folder, lines = trial / "logs", []
    for name in folder.names():
        try:
            lines += folder.read_json(name)
        except ValueError:
            lines.append(f"({folder / name} is damaged)")
    return "\n".join(lines)
