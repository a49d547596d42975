"""What a worker tells the driver about a trial. Reading it needs no torch."""

from pydantic import BaseModel

from trainables.state.causes import Hung, ProcessDied, Raised
from trainables.state.progress import Progress


class Report(BaseModel):
    """Holds `progress`, or the `error` that ended the attempt.

    With neither, it is a keep-alive: the trial is still busy with a slow operation.
    """

    progress: Progress | None = None
    error: Raised | Hung | ProcessDied | None = None
    trace: str = ""
    infrastructure: bool = False  # the error is of the disk or the network, not of the config

    @property
    def last(self) -> bool:
        """Whether this report ends the attempt."""
        return self.progress.state != "running" if self.progress else self.error is not None
