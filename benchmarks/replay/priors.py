"""The priors for replays: one that has not seen the table, a wrong one, and a flat one."""

import math
from pathlib import Path

from benchmarks.learn_prior import learn_prior
from benchmarks.record_curves import DESIGN_TABLES
from cluster.search.surrogate.prior import Prior, load_prior

_WRONG_BY = math.log(30)


def left_out(table: str, out: Path) -> Path | None:
    """A prior learned without the table, and kept in `out`; None if the shipped one is."""
    if table not in DESIGN_TABLES:
        return None
    if not (path := out / "priors" / f"without-{table}.json").exists():
        learn_prior([other for other in DESIGN_TABLES if other != table], path)
    return path


def wrong(table: str, out: Path) -> Path:
    """That prior with the best rate 30 times too high, and every weight's sign reversed."""
    return _changed(table, out, "wrong", shift=_WRONG_BY, height=1, weight=-1)


def flat(table: str, out: Path) -> Path:
    """That prior with a mean of 0 everywhere."""
    return _changed(table, out, "flat", shift=0, height=0, weight=0)


def _changed(table: str, out: Path, name: str, shift: float, height: float, weight: float) -> Path:
    if not (path := out / "priors" / f"{name}-{table.replace('/', '-')}.json").exists():
        prior = load_prior(left_out(table, out)).model_dump()
        rate = prior["rate"]
        rate |= {
            "low": rate["low"] + shift,
            "high": rate["high"] + shift,
            "height": rate["height"] * height,
        }
        for part in ("weights", "early_weights"):
            prior[part] = {feature: weight * value for feature, value in prior[part].items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Prior.model_validate(prior).model_dump_json())
    return path
