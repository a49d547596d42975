"""Synthetic tasks with a known ground truth: each config's noise-free F1 at each rung."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any

from search_spaces.space import Config

MODEL: dict[str, Any] = {
    "name": "qanet",
    "heads": {"choice": [1, 2, 4]},
    "blocks": {"int": [1, 4]},
    "dropout": {"uniform": [0.1, 0.4]},
}
TRAIN: dict[str, Any] = {
    "lr": {"log": [1e-4, 3e-2]},
    "warmup": {"choice": ["linear", "exponential", "logarithmic"]},
    "warmup_share": {"log": [0.01, 0.3]},
}
# A value's position is 0 at the bottom of its range and 1 at the top.
_POSITIONS = {
    "model.heads": lambda value: math.log2(value) / 2,
    "model.blocks": lambda value: (value - 1) / 3,
    "model.dropout": lambda value: (value - 0.1) / 0.3,
    "train.warmup": lambda value: TRAIN["warmup"]["choice"].index(value) / 2,
}
_SHAPES = {
    "rising": lambda x: min(x, 2) * (4 - min(x, 2)) / 3,  # and goes on rising beyond the range
    "falling": lambda x: 1 - max(x, -0.5),
    "levelling": lambda x: min(1, 2 * x),
    "peaked": lambda x: min(1, 4.5 * x * (1 - x)),
}


@dataclass(frozen=True)
class Effect:
    shape: str
    size: float  # in F1, between the best and the worst value in the range
    reversed_early: bool = False

    def at(self, position: float, earliness: float) -> float:
        return self.size * _SHAPES[self.shape](position) * (1 - 2 * earliness * self.reversed_early)


class Truth:
    """The ground truth of one synthetic task.

    In one task of five, no setting has any effect. In the others the learning rate has a peak, and
    the `planted` setting has an effect of twice the seeds' deviation. The rest is random.
    """

    def __init__(self, number: int) -> None:
        rng = Random(f"truth {number}")
        self.number, self.flat = number, number % 5 == 0
        self.deviation = rng.uniform(0.5, 1.5)  # as between the real seeds of docs/study.md
        self.persistent_noise = rng.uniform(0.2, 0.8)  # share of the variance common to all rungs
        self.best_rate, self.steepness = rng.uniform(-4.2, -0.6), rng.uniform(1, 4)
        self.breaks_above = self.best_rate + rng.choice([1.5, math.inf])
        self.planted, large = rng.sample(list(_POSITIONS), 2)
        self.effects = {self.planted: Effect(rng.choice(list(_SHAPES)), 2 * self.deviation)}
        if rng.random() < 0.6:
            size = rng.uniform(3, 6) * self.deviation
            self.effects[large] = Effect(rng.choice(list(_SHAPES)), size, rng.random() < 0.35)
        interacts = "train.warmup" not in self.effects and rng.random() < 0.5
        self.rate_shift = rng.uniform(-0.6, 0.6) if interacts else 0  # by the kind of warm-up
        # Early rungs scale the effects, favour higher rates, and may punish long warm-ups.
        self.early_scale, self.early_rate = rng.uniform(0.7, 1.2), rng.uniform(0, 0.3)
        self.early_warmup = rng.choice([0, rng.uniform(1, 4)])

    def f1(self, config: Config, share: float = 1.0) -> float:
        """The noise-free F1 after a share of the training."""
        earliness = min(1, math.log(share) / math.log(1 / 9)) ** 2
        base = 60 - 25 * earliness**0.5
        if self.flat:
            return base
        best = self.best_rate + self.early_rate * earliness
        best += self.rate_shift * (_POSITIONS["train.warmup"](config["train.warmup"]) - 0.5)
        decades = math.log10(config["train.lr"]) - best
        gain = -self.steepness * (math.hypot(1, decades / (0.35 if decades > 0 else 0.5)) - 1)
        for key, effect in self.effects.items():
            gain += effect.at(_POSITIONS[key](config[key]), earliness)
        slow_start = self.early_warmup * earliness * config["train.warmup_share"] / 0.3
        return base + gain * (1 + (self.early_scale - 1) * earliness) - slow_start

    def breaks(self, config: Config) -> bool:
        return not self.flat and math.log10(config["train.lr"]) > self.breaks_above

    def has_effect(self, key: str, share: float) -> bool:
        if key == "train.warmup_share":
            return not self.flat and share < 1 and self.early_warmup > 0
        moves_rate = key == "train.lr" or (key == "train.warmup" and self.rate_shift != 0)
        return not self.flat and (moves_rate or key in self.effects)

    def scores(self, config: Config, share: float, seed: int) -> dict[str, float]:
        """What one training measures. The loss has some noise of its own."""
        training = f"{self.number} {seed} {sorted(config.items())}"
        rng = Random(f"{training} {share}")
        noise = self.persistent_noise**0.5 * Random(training).gauss()
        noise += (1 - self.persistent_noise) ** 0.5 * rng.gauss()
        f1 = self.f1(config, share)
        by_loss = f1 + self.deviation * (0.7 * noise + 0.5 * rng.gauss())
        f1 += self.deviation * noise
        return {"f1": f1, "em": f1 - 10, "loss": (100 - by_loss) / 10}
