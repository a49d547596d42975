"""F1 lost in 12 trials when the recipe's learning rate is right, or 10 or 100 times too high.

Run it as `python -m benchmarks.replay.bowl`. The curves are made up: a bowl around the best rate,
whose early rungs favour rates up to twice as high, with a small effect of dropout and with noise.
"""

import argparse
import math
from collections.abc import Callable
from random import Random
from statistics import fmean, stdev
from typing import Any

from benchmarks.replay import ours
from benchmarks.replay.table import Curve
from cluster.search.recipes import recipe
from cluster.spec.spec import load_spec
from search_spaces.space import Config

_TRIALS, _BEST_F1, _NOISE = 12, 60.0, 0.7
SEARCHES = {"qatune": {}, "Random search": {"sampler": "random", "scheduler": "none"}}


class Bowl:
    rungs, training_seconds, top = [320, 960, 2880, 8640], 100.0, _BEST_F1 - 1

    def __init__(self, too_high: float) -> None:
        self.name = f"bowl-{too_high:g}"
        model = {"name": "bidaf", "hidden_size": 32, "dropout": {"uniform": [0, 0.3]}}
        train = {
            "examples": 8640,
            "lr": {"log": [1e-5, 1e-1]},
            "warmup_share": {"log": [0.01, 0.3]},
        }
        data = {"train": "synthetic:a:9", "validation_limit": 1000}
        self.spec = load_spec({"data": data, "model": model, "train": train})
        self._best_rate = (
            recipe({"model.name": "bidaf", "model.hidden_size": 32}, 0)["train.lr"] / too_high
        )

    def trainer(self) -> Callable[[Config], Curve]:
        return self._curve

    def regret(self, curve: Curve) -> float:
        return _BEST_F1 - curve.final_f1

    def _curve(self, config: Config) -> Curve:
        noise, shares = Random(str(config)), [rung / self.rungs[-1] for rung in self.rungs]
        f1 = [self._f1(config, share) + noise.gauss(0, _NOISE) for share in shares]
        seconds = [share * self.training_seconds for share in shares]
        return Curve([9 - each / 10 for each in f1], f1, seconds, 0, config, self._f1(config, 1))

    def _f1(self, config: Config, share: float) -> float:
        decades = math.log10(config["train.lr"] / self._best_rate * share**0.3)
        learned = 0.9 * math.exp(-(decades**2) / 3) * (1 - config["model.dropout"] / 3)
        return _BEST_F1 * (0.1 + learned * share**0.25)


def losses(too_high: float, seeds: int, workers: int, **search: Any) -> list[float]:
    """For each seed: how far the winner's true final F1 is below the best."""
    bowl, found = Bowl(too_high), []
    for seed in range(seeds):
        driver, curves = ours.search(bowl, seed, workers, None, trials=_TRIALS, **search)
        found.append(bowl.regret(curves[driver.record.winner().number]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    seeds = parser.parse_args().seeds
    print("| F1 lost | Workers | Right | 10 times too high | 100 times |\n" + "|---" * 5 + "|")
    for name, search in SEARCHES.items():
        for workers in (1, 8) if name == "qatune" else (1,):
            lost = [losses(too_high, seeds, workers, **search) for too_high in (1, 10, 100)]
            cells = [f"{fmean(each):.1f} ± {1.96 * stdev(each) / seeds**0.5:.1f}" for each in lost]
            print(f"| {name} | {workers} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
