"""The learning rate at each step: a warm-up, then a decay."""

import math

from trainables.state.config import TrainConfig


class Schedule:
    """The learning-rate schedule. `width` is the model's width, which scales Noam's."""

    def __init__(self, config: TrainConfig, total_steps: int, width: int) -> None:
        self._config = config
        self.total_steps = total_steps
        self.warmup_steps = config.warmup_length(total_steps)
        self.peak = config.lr
        if config.decay == "noam":
            # In tensor2tensor the "learning rate" is a multiplier: 0.2 peaks at 2 / √(width · w).
            self.peak = 10 * config.lr / math.sqrt(width * max(1, self.warmup_steps))

    def rate(self, step: int) -> float:
        """The rate of a step, counted from 1."""
        return self.peak * (self._warmup(step) if step <= self.warmup_steps else self._decay(step))

    def _warmup(self, step: int) -> float:
        if self._config.warmup == "exponential":
            return self._config.warmup_start ** (1 - step / self.warmup_steps)
        if self._config.warmup == "logarithmic":
            return math.log(step + 1) / math.log(self.warmup_steps + 1)
        return step / self.warmup_steps

    def _decay(self, step: int) -> float:
        # Decays reach 0 just after the last step, so that no step is wasted.
        left, span = self.total_steps - step + 1, self.total_steps - self.warmup_steps
        match self._config.decay:
            case "linear":
                return left / span
            case "cosine":
                return (1 - math.cos(math.pi * left / span)) / 2
            case "wsd":
                return min(1.0, left / min(span, self._config.decay_share * self.total_steps))
            case "inverse_sqrt" | "noam":
                return math.sqrt(max(1, self.warmup_steps) / step)
            case "constant":
                return 1.0
