"""Encoding configs and rungs as the inputs of the Gaussian process."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cluster.search.recipes import recipe
from cluster.search.surrogate.cube import Cube, filled
from trainables.optim.schedules import Schedule
from trainables.state.config import TrainConfig

# What the prior mean is linear in. The first two are the schedule's rate in its first and last
# tenth, over its mean rate. The last four are distances from the model's recipe.
FEATURES = ("first_rate", "last_rate", "log_batch_size", "dropout", "width", "sizes", "switches")
RATE = "train.lr"
_DEFAULTS = TrainConfig()
_RECIPE_KEYS = (
    "model.name",
    "model.hidden_size",
    "train.optimizer",
    "train.decay",
    "train.init_from",
)
_SCHEDULE_KEYS = ("train.warmup", "train.warmup_share", "train.warmup_steps", "train.decay")
# A schedule is summarised at this many steps, and for warm-ups of these many of them.
_STEPS, _WARMUP_STEPS = 270, (0, 3, 8, 14, 22, 30, 45, 65, 90, 130, 180, 269)


class Inputs(NamedTuple):
    """Rows of (config, rung). They are views of one matrix, which is easier to cache and stack."""

    family: np.ndarray  # which of the space's models it is
    rung: np.ndarray
    earliness: np.ndarray  # 0 at the last rung, 1/2 at a third of a training and 1 at a ninth
    mean_rate: np.ndarray  # of the steps up to the rung, as the log of its ratio to the base rate
    peak_rate: np.ndarray
    features: np.ndarray  # [rows, FEATURES]
    coordinates: np.ndarray  # [rows, the cube's features]
    transfer: np.ndarray  # [rows, earlier runs]: what each would add to the prior mean
    trial: np.ndarray  # rows with the same number are of the same training
    slope: np.ndarray  # as in `Targets`; 0 for a config that has not been trained


class Encoder:
    def __init__(self, cube: Cube, rungs: Sequence[int], epochs: float) -> None:
        self.cube, self._length, self._epochs = cube, rungs[-1], epochs
        self._shares = tuple(rung / rungs[-1] for rung in rungs)
        self.earliness = np.log(self._shares) / math.log(1 / 9)
        self._model_axes = [
            n
            for n, axis in enumerate(cube.axes)
            if axis.name.startswith("model") and axis.key in ("", "model.name")
        ]
        self._rate_ranges = np.log([_rate_range(variant.leaves) for variant in cube.space.variants])
        self._recipe = lru_cache(4096)(self._recipe_row)
        special = (RATE, "model.name", "model.dropout", "model.hidden_size", *_SCHEDULE_KEYS)
        self._other_axes = np.array([axis.key not in special for axis in cube.axes], bool)
        self._ordered = np.array([axis.ordered for axis in cube.axes], bool)

    def encode(self, points: np.ndarray) -> np.ndarray:
        """`[points, rungs, columns]`, with the columns of `Inputs` before `transfer`."""
        values = self.cube.values(
            points, (*_RECIPE_KEYS, *_SCHEDULE_KEYS, RATE, "model.dropout", "train.batch_size")
        )
        recipes = self._recipes(values)
        recipe_dropout, recipe_width, recipe_point = recipes[:, 1], recipes[:, 2], recipes[:, 3:]
        batch_size = _numbers(values["train.batch_size"], _DEFAULTS.batch_size)
        count = len(self._shares)
        tenths, mean_rates, peak_rates = np.hsplit(
            self._schedules(values, batch_size), [2, 2 + count]
        )
        rate = np.log(_numbers(values[RATE], _DEFAULTS.lr)) - self._base_rates(points, recipes)
        gaps = filled(abs(points - recipe_point), 0) * self._other_axes
        width = _numbers(values["model.hidden_size"], np.nan)
        width_ratio = width / np.where(recipe_width > 0, recipe_width, np.nan)
        features = [
            tenths,
            np.log(batch_size / _DEFAULTS.batch_size),
            filled(abs(_numbers(values["model.dropout"], np.nan) - recipe_dropout), 0) / 0.2,
            abs(np.log(width_ratio, out=np.zeros(len(points)), where=width_ratio > 0)),
            gaps[:, self._ordered].sum(1),
            (gaps[:, ~self._ordered] > 0).sum(1),
        ]
        # One number for each combination of models: irrational weights keep their sums apart.
        family = filled(points[:, self._model_axes], 0) @ np.sqrt(
            np.arange(len(self._model_axes)) + math.pi
        )
        rows = np.zeros((len(points), count, 4 + len(FEATURES) + len(self.cube.feature_axes)))
        # The columns are in the order of the fields of `Inputs`.
        rows[:, :, 0], rows[:, :, 1] = family[:, None], range(count)
        rows[:, :, 2], rows[:, :, 3] = rate[:, None] + mean_rates, rate[:, None] + peak_rates
        rows[:, :, 4:] = np.column_stack([*features, self.cube.features(points)])[:, None]
        return rows

    def inputs(
        self, rows: np.ndarray, trial: np.ndarray | None = None, slope: np.ndarray | None = None
    ) -> Inputs:
        """Name the columns of `[rows, columns]`. By default, no row has been trained."""
        features = 4 + len(FEATURES)
        coordinates, none = features + len(self.cube.feature_axes), np.zeros(len(rows))
        rung = rows[:, 1].astype(int)
        return Inputs(
            family=rows[:, 0],
            rung=rung,
            earliness=self.earliness[rung],
            mean_rate=rows[:, 2],
            peak_rate=rows[:, 3],
            features=rows[:, 4:features],
            coordinates=rows[:, features:coordinates],
            transfer=rows[:, coordinates:],
            trial=none if trial is None else trial,
            slope=none if slope is None else slope,
        )

    @property
    def has_recipe(self) -> bool:
        """Whether a rate is known to work for any model of the space."""
        recipes = self._recipes(self.cube.values(self.cube.centres(), _RECIPE_KEYS))
        return not np.isnan(recipes[:, 0]).all()

    def rate_range(self) -> tuple[float, float]:
        """How far the space's rates reach from the base rate."""
        points = self.cube.centres()
        recipes = self._recipes(self.cube.values(points, _RECIPE_KEYS))
        reach = self._rate_ranges - self._base_rates(points, recipes)[:, None]
        return reach.min(), reach.max()

    def _base_rates(self, points: np.ndarray, recipes: np.ndarray) -> np.ndarray:
        """The log of the recipe's rate, kept within the space, or else of the range's middle."""
        low, high = self._rate_ranges[self.cube.variant_of(points)].T
        return np.where(np.isnan(recipes[:, 0]), (low + high) / 2, recipes[:, 0].clip(low, high))

    def _recipes(self, values: dict[str, np.ndarray]) -> np.ndarray:
        settings = zip(*(values[key].tolist() for key in _RECIPE_KEYS), strict=True)
        return np.array([self._recipe(each) for each in settings])

    def _recipe_row(self, settings: tuple[Any, ...]) -> np.ndarray:
        """A recipe's log rate, dropout, width and point in the cube; NaN where it has none."""
        given = {k: v for k, v in zip(_RECIPE_KEYS, settings, strict=True) if v is not None}
        known = recipe(given, self._epochs)
        numbers = [known.get(key) for key in (RATE, "model.dropout", "model.hidden_size")]
        rate, dropout, width = _numbers(numbers, np.nan)
        point = self.cube.point({a.name: known[a.key] for a in self.cube.axes if a.key in known})
        return np.array([math.log(rate), dropout, width, *point.clip(0, 1)])

    def _schedules(self, values: dict[str, np.ndarray], batch_size: np.ndarray) -> np.ndarray:
        steps = _numbers(values["train.warmup_steps"], np.nan) * batch_size / self._length
        share = _numbers(values["train.warmup_share"], _DEFAULTS.warmup_length(1000) / 1000)
        share = np.where(np.isnan(steps), share, steps)
        at = np.interp(share * _STEPS, _WARMUP_STEPS, range(len(_WARMUP_STEPS)))
        kinds = zip(values["train.warmup"].tolist(), values["train.decay"].tolist(), strict=True)
        tables = np.array([_schedule_table(*kind, self._shares) for kind in kinds])
        below, rows = np.minimum(at.astype(int), len(_WARMUP_STEPS) - 2), np.arange(len(at))
        part = (at - below)[:, None]
        return (1 - part) * tables[rows, below] + part * tables[rows, below + 1]


@cache
def _schedule_table(warmup: Any, decay: Any, shares: tuple[float, ...]) -> np.ndarray:
    """For each warm-up length: the first two features, then each rung's log mean and peak rate."""
    table, ends = [], [max(1, round(share * _STEPS)) for share in shares]
    for steps in _WARMUP_STEPS:
        changes = {"warmup": warmup or _DEFAULTS.warmup, "decay": decay or _DEFAULTS.decay}
        schedule = Schedule(
            _DEFAULTS.model_copy(update=changes | {"warmup_steps": steps}), _STEPS, 1
        )
        rates = np.array([schedule.rate(step + 1) for step in range(_STEPS)]) / schedule.peak
        tenths = rates.reshape(10, -1).mean(1) / rates.mean()
        so_far = [*(rates[:end].mean() for end in ends), *(rates[:end].max() for end in ends)]
        table.append([min(tenths[0], 2), tenths[-1], *np.log(so_far)])
    return np.array(table)


def _numbers(values: Sequence[Any] | np.ndarray, default: float) -> np.ndarray:
    """A custom reader's setting may have any type, even where it has the name of one of ours."""
    return np.array([each if type(each) in (float, int) else default for each in values], float)


def _rate_range(leaves: dict[str, Any]) -> tuple[float, float]:
    rates = leaves[RATE].domain.landmarks() if RATE in leaves else [_DEFAULTS.lr]
    return min(rates), max(rates)
