"""How many trials and how much time a search may still spend."""

import math
import time
from collections.abc import Callable


class Budget:
    """A search's limits on trials and seconds. A limit that is not set is infinite."""

    def __init__(
        self,
        trials: int | None,
        seconds: float | None,
        spent: float = 0.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`spent` is the time that the search took before it was last interrupted."""
        self.trials = trials or math.inf
        self.seconds = seconds or math.inf
        self._clock = clock
        self._origin = clock() - spent

    @property
    def spent(self) -> float:
        """Seconds used so far."""
        return self._clock() - self._origin

    @property
    def left(self) -> float:
        """Seconds remaining; negative after the deadline."""
        return self.seconds - self.spent
