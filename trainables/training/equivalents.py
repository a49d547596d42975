"""Canonical values for the settings under `train`, where several give the same training."""

import math
from functools import lru_cache, partial

import torch

from qa_models.reader import ReaderConfig, WordReaderConfig
from qa_models.readers.registry import READERS
from qa_models.settings import Equivalent
from qa_models.size_limits import build_skeleton
from trainables.optim.muon import MIN_MATRIX_WIDTH, muon_matrices
from trainables.state.config import LENGTHS, WARMUP_LENGTHS, TrainConfig, TrialConfig
from trainables.training.compilation import first_compiled_step
from trainables.training.health import min_steps_to_diagnose


def train_equivalents(
    config: TrialConfig, steps: int, vector_width: int, on_gpu: bool
) -> dict[str, Equivalent]:
    """By setting, for a training of so many `steps`. One that is absent keeps its own value."""
    train = config.train
    found = dict.fromkeys(LENGTHS, Equivalent(steps, "they come to the same number of steps"))
    found |= _schedule(train, steps)
    found |= {key: Equivalent(None, reason) for key, reason in train.unused().items()}
    if train.warmup == "none":
        found |= dict.fromkeys(WARMUP_LENGTHS, Equivalent(0, "warmup is none"))

    if train.optimizer == "adam" and not train.weight_decay:
        found["optimizer"] = Equivalent("adamw", "adam is adamw when weight_decay is 0")
    if train.optimizer == "muon" and not config.start and _is_narrow(config.model, vector_width):
        found["optimizer"] = Equivalent("adamw", "muon leaves so narrow a model to adamw")
    if steps < min_steps_to_diagnose(train.batch_size):
        found["stop_on_collapse"] = Equivalent(None, "a trial is too short to show a collapse")

    if on_gpu:
        found["cpu_bfloat16"] = Equivalent(None, "trials run on a GPU")
    if first_compiled_step(config, torch.device("cuda" if on_gpu else "cpu"), steps) == math.inf:
        found["compile"] = Equivalent(False, "auto does not compile these trials")
    return found


def _schedule(train: TrainConfig, steps: int) -> dict[str, Equivalent]:
    """The cases in which two `Schedule`s give the same rate at every step."""
    warmup = train.warmup_length(steps)
    found = _decay(train, steps, steps - warmup)
    decay = found["decay"].value if "decay" in found else train.decay

    # A warm-up of one step is at the peak rate, as is an exponential one that starts there.
    is_flat = train.warmup == "exponential" and train.warmup_start == 1
    length = Equivalent(warmup, "they round to the same number of steps")
    if warmup <= 1:
        found["warmup"] = found["warmup_start"] = Equivalent(
            None, f"the warm-up has {'only one step' if warmup else 'no steps'}"
        )
        if decay not in ("linear", "cosine"):  # which begin where the warm-up ends
            length = Equivalent(0, "a warm-up of at most one step is none")
    elif is_flat and decay in ("constant", "wsd"):
        reason = "a warm-up that starts at the peak rate is none"
        found["warmup"] = found["warmup_start"] = Equivalent(None, reason)
        length = Equivalent(0, reason)
    return found | dict.fromkeys(WARMUP_LENGTHS, length)


def _decay(train: TrainConfig, steps: int, after_warmup: int) -> dict[str, Equivalent]:
    is_wsd, decaying = train.decay == "wsd", train.decay_share * steps
    if train.decay == "noam":  # it scales the peak rate too
        return {}
    # All but `inverse_sqrt` take their first step at the peak rate.
    if not after_warmup or steps == 1 or (after_warmup == 1 and train.decay != "inverse_sqrt"):
        decay = Equivalent("constant", "the warm-up leaves no steps to decay in")
    elif is_wsd and decaying <= 1:
        decay = Equivalent("constant", "wsd's decay is too short to lower the rate of any step")
    elif is_wsd and decaying >= after_warmup:
        decay = Equivalent("linear", "wsd's decay begins right after the warm-up, as linear's does")
    else:
        return {}
    return {"decay": decay, "decay_share": Equivalent(None, decay.reason)}


def _is_narrow(model: ReaderConfig, vector_width: int) -> bool:
    """Whether a reader that is built from scratch has no matrix that Muon would update."""
    if model.name not in READERS or not isinstance(model, WordReaderConfig):
        return False
    return model.hidden_size < MIN_MATRIX_WIDTH and not _has_muon_matrices(model, vector_width)


@lru_cache(maxsize=4096)
def _has_muon_matrices(model: WordReaderConfig, vector_width: int) -> bool:
    return bool(muon_matrices(build_skeleton(partial(model.build, vector_width))))
