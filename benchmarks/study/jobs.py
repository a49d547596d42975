"""The study's training jobs. Each is a preset with some changes."""

from dataclasses import dataclass
from typing import Any

SEEDS = (0, 1, 2)
RECIPE_STEPS, CHANGE_STEPS = 1500, 750


@dataclass(frozen=True)
class Job:
    part: str
    label: str
    preset: str
    changes: dict[str, Any]
    seed: int = 0

    @property
    def folder(self) -> str:
        words = "".join(c if c.isalnum() or c == "." else " " for c in self.label.lower()).split()
        return f"{self.part}/{'-'.join(words)}-seed{self.seed}"


# Dropout is off because no scaled-down run sees a question twice.
_SMALL = {"model.hidden_size": 32, "model.dropout": 0, "train.stop_on_collapse": False}
_SIMPLE = "cs224n-transformer-simple"
_GENTLE = {"train.lr": 1e-3, "train.warmup": "exponential"}


def _scaled(steps: int, batch_size: int, warmup: int | None = None) -> dict[str, Any]:
    """Scale a recipe down. A Transformer's `warmup` keeps its share of the 15,000 steps."""
    changes = _SMALL | {"train.steps": steps, "train.batch_size": batch_size}
    if warmup:
        changes |= {"model.heads": 2, "train.warmup_steps": round(warmup * steps / 15_000)}
    return changes


def recipes() -> list[Job]:
    warmups = {
        "cs224n-bidaf": None,
        "cs224n-baseline": None,
        "cs224n-transformer-stacked": 1000,
        "cs224n-transformer-multihead": 1000,
        _SIMPLE: 6400,
    }
    jobs = [Job("recipes", name, name, _scaled(RECIPE_STEPS, 32, w)) for name, w in warmups.items()]
    gentle = _scaled(RECIPE_STEPS, 32, 1000) | _GENTLE
    return [*jobs, Job("recipes", f"{_SIMPLE} at 0.001", _SIMPLE, gentle)]


UNCHANGED = "none"
_STABILITY: dict[str, dict[str, Any]] = {
    UNCHANGED: {},
    "logarithmic warm-up": {"train.warmup": "logarithmic"},
    "LayerNorm before the residual": {"model.norm": "pre"},
    "leaky ReLU": {"model.activation": "leaky_relu"},
    "skips across blocks": {"model.skips": True},
}
_FROM_GENTLE = _STABILITY | {
    "peak rate 0.004": {"train.lr": 4e-3},
    "peak rate 0.016": {"train.lr": 16e-3},
    "linear warm-up": {"train.warmup": "linear"},
    "separate encoders": {"model.shared_encoder": False},
    "rotary positions": {"model.positions": "rotary"},
    "distance penalty": {"model.positions": "distance"},
    "two convolutions a block": {"model.convolutions": 2},
    "word-match features": {"model.word_match": True},
}
_FROM_STEEP = _STABILITY | {
    "exponential warm-up": {"train.warmup": "exponential"},
    # Noam's own formula would give 0.02 at this width and warm-up, and not the report's peak.
    "tensor2tensor's true peak of 0.0025": {"train.lr": 2.5e-3, "train.decay": "inverse_sqrt"},
}


def changes() -> list[Job]:
    starts = {
        "from-0.001": (_scaled(CHANGE_STEPS, 16, 1000) | _GENTLE, _FROM_GENTLE),
        "from-0.2": (_scaled(CHANGE_STEPS, 16, 6400), _FROM_STEEP),
    }
    return [
        Job(part, label, _SIMPLE, start | change | {"data.test": None}, seed)
        for part, (start, options) in starts.items()
        for label, change in options.items()
        for seed in SEEDS
    ]


_NO_MATCH = {"model.word_match": False, "model.word_shape": False}


def recurrent() -> list[Job]:
    tuned = {
        "model.cell": "lstm",
        "model.trained_words": 1000,
        "model.dropout": 0,
        "model.window": 400,
        "train.batch_size": 32,
        "train.optimizer": "adamw",
        "train.beta2": 0.98,
        "train.weight_decay": 0.01,
        "train.lr": 5e-3,
        "train.warmup": "linear",
        "train.warmup_steps": 100,
        "train.decay": "linear",
    }
    baseline = tuned | {"model.hidden_size": 64, "train.epochs": 2}
    bidaf = tuned | {"model.hidden_size": 32, "model.modelling_layers": 1, "train.epochs": 0.75}
    return [
        Job("recurrent", "baseline", "cs224n-baseline", baseline),
        Job("recurrent", "bidaf with a modelling layer", "cs224n-bidaf", bidaf),
    ]


def rescued() -> list[Job]:
    name = "transformer-rescued"
    return [Job("rescued", name, name, {}), Job("rescued", "without word match", name, _NO_MATCH)]


PARTS = {"recurrent": recurrent, "rescued": rescued, "recipes": recipes, "changes": changes}
