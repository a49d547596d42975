"""A trial's output: a file for each attempt, since a stored file cannot be appended to."""

from codecs import getincrementaldecoder

from trainables.storage import Folder
from trainables.system.secrets import redacted

_MAX_CHARACTERS = 200_000


class Log:
    """One attempt's output, with secrets redacted, cut to its last `_MAX_CHARACTERS`."""

    def __init__(self, trial: Folder, attempt: int, suffix: str = "") -> None:
        self._folder, self._name = trial / "logs", f"{attempt:04d}{suffix}.json"
        self._text = self._saved = ""
        self._decoder = getincrementaldecoder("utf-8")("replace")

    def add(self, line: str) -> None:
        self._text += f"{line}\n"

    def write(self, output: bytes) -> None:
        """Append a process's raw output."""
        self._text += self._decoder.decode(output)
        if len(self._text) > 2 * _MAX_CHARACTERS:
            self._text = redacted(self._text)[-_MAX_CHARACTERS:]

    def last_line(self) -> str:
        return self._text.rstrip().rpartition("\n")[2]

    def save(self) -> None:
        if self._text != self._saved:
            self._text = redacted(self._text)[-_MAX_CHARACTERS:]
            self._folder.write_json(self._name, self._text.splitlines(), indent=0)
            self._saved = self._text


def read_log(trial: Folder) -> str:
    """The output of all of a trial's attempts, in order."""
    folder, lines = trial / "logs", []
    for name in folder.names():
        try:
            lines += folder.read_json(name)
        except ValueError:
            lines.append(f"({folder / name} is damaged)")
    return "\n".join(lines)
