"""The prior of the Gaussian process: its mean function's parameters and its hyperparameters.

`python -m benchmarks.learn_prior` fits them to recorded learning curves, and writes prior.json.
Scores are on the scale of `targets.py`, and learning rates are natural logarithms of their ratio to
the best rate. "Early" values are added at a ninth of a training, and fade to nothing at its end.
"""

from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict

SHIPPED_PRIOR = Path(__file__).with_name("prior.json")


class RateResponse(BaseModel):
    """How the score depends on the learning rate: a plateau between two logistic edges."""

    height: float
    low: float  # the mean rate so far at which half the height is lost
    low_early: float
    low_width: float
    high: float  # the peak rate so far at which half the height is lost
    high_early: float
    high_width: float


class Covariance(BaseModel):
    """The kernel's standard deviations and length scales. All are positive."""

    smooth_sd: float  # of the Matérn term
    early_scale: float  # multiplies that at a ninth of a training
    rung_length: float  # over which the Matérn term changes from rung to rung
    weight_sd: float  # of each feature's weight
    linear_sd: float  # of each setting's slope
    family_sd: float  # of a model family's head start
    seed_sd: float  # of what is particular to one training, in the units of `Objective.curve`
    seed_early_scale: float
    seed_rung_length: float
    rate_length: float
    number_length: float  # as a share of a setting's range
    option_length: float  # for choices without an order


class Prior(BaseModel):
    model_config = ConfigDict(frozen=True)

    rate: RateResponse
    weights: dict[str, float]  # by the names in `encoding.FEATURES`
    early_weights: dict[str, float]
    covariance: Covariance


@cache
def load_prior(path: Path | None = None) -> Prior:
    return Prior.model_validate_json((path or SHIPPED_PRIOR).read_bytes())
