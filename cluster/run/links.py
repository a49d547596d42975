"""Refuse a run that holds symbolic links or special files, which could lead out of it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from qa_models.errors import InputError
from trainables.storage import Folder, LocalFolder

# What qatune reads, deletes or writes into at the top of a run. It never opens anything else that
# a user keeps there, and it replaces a link called next.yaml or report.html without following it.
RUN_ENTRIES = re.compile(
    r"trials|retraining|inputs|tables|best(-\d+)?|.*\.json|\.driver\.lock", re.IGNORECASE
)
# The JSON files among those that are the run's own. Any other may be a user's.
RUN_JSON_FILES = {
    *("run.json", "run.backup.json", "job.json", "inputs.json", "starts.json", "seen.json"),
    *("lessons.json", "budget.json", ".driver.json", ".stop.json"),
}


def refuse_links(run: Folder) -> None:
    """Check everything inside a local run. The folder itself may be a link: the user named it."""
    if not isinstance(run, LocalFolder):
        return
    try:
        waiting = [entry for entry in _entries(str(run)) if RUN_ENTRIES.fullmatch(entry.name)]
        while waiting:
            entry = waiting.pop()
            if entry.is_dir(follow_symlinks=False):
                waiting += _entries(entry.path)
            elif not entry.is_file(follow_symlinks=False) and os.path.lexists(entry):
                what = "a symbolic link" if entry.is_symlink() else "a pipe, a socket or a device"
                raise InputError(
                    f"{entry.path}: is {what}, and a run may hold only plain files and folders. "
                    "Remove it, or put a copy of what it stands for in its place."
                )
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}).") from None


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    # A driver may be deleting checkpoints meanwhile.
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        yield from entries
