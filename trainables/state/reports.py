"""What a worker tells the driver about a trial. Reading it needs no torch."""

from pydantic import BaseModel

from trainables.state.causes import Hung, ProcessDied, Raised
from trainables.state.progress import Progress


class Report(BaseModel):
    """Holds `progress`, or the `error` that ended the attempt.

    With neither, it says that the trial is still busy with something that takes long.
    """

    progress: Progress | None = None
    error: Raised | Hung | ProcessDied | None = None
    trace: str = ""
    outside: bool = False  # the error is that of a disk or a network, and not of the config

    @property
    def last(self) -> bool:
        return self.progress.state != "running" if self.progress else self.error is not None
