"""Simulated runs with noisy scores, of a truth that a test chooses."""

import math

from benchmarks.calibration.searches import play
from benchmarks.calibration.truth import Truth
from tests.support.commands import tiny
from trainables.storage import open_folder

MODEL = {"name": "qanet", "heads": {"choice": [1, 2, 4]}, "blocks": {"int": [1, 4]}}


def nothing(_config, _share):
    return 0


def reversing(config, share):
    """Blocks do harm at the first rung, and help from then on."""
    return config["model.blocks"] * (-0.8 if share < 0.2 else 2)


def peak(config, best=-3):
    return -3 * (math.log10(config["train.lr"]) - best) ** 2


def saved(folder, trials, gain, model=MODEL, train=None, breaks=None, **search):
    """F1 is 50, plus `gain(config, share of the training)`, plus noise of deviation 1."""
    truth = Truth(search.get("seed", 0))
    truth.deviation, truth.f1 = 1, lambda config, share: 50 + gain(config, share)
    truth.breaks = breaks or (lambda _config: False)
    search = {"trials": trials, "sampler": "random"} | search
    record = play(tiny(model=model, train=train or {}, search=search), truth)
    record.folder.copy_to(open_folder(folder))
    return folder
