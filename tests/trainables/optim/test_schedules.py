import math

import pytest

from trainables.optim.schedules import Schedule
from trainables.state.config import TrainConfig

WARMUPS = ["none", "linear", "exponential", "logarithmic"]
DECAYS = ["constant", "linear", "cosine", "inverse_sqrt", "wsd"]


def rates(total=100, **settings):
    schedule = Schedule(TrainConfig(**{"lr": 1, "warmup_steps": 20} | settings), total, 100)
    return [schedule.rate(step) for step in range(1, total + 1)]


@pytest.mark.parametrize(
    ("warmup", "factor"),
    [("none", 1), ("linear", 0.5), ("exponential", 0.1), ("logarithmic", math.log(11, 21))],
)
def test_half_way_through_the_warmup(warmup, factor):
    assert rates(warmup=warmup, warmup_start=0.01, decay="constant")[9] == pytest.approx(factor)


@pytest.mark.parametrize(
    ("decay", "step", "factor"),
    [
        ("linear", 81, 0.25),
        ("cosine", 81, (1 - math.sqrt(0.5)) / 2),
        ("inverse_sqrt", 80, 0.5),
        ("wsd", 80, 1),
        ("wsd", 91, 0.5),
    ],
)
def test_decays(decay, step, factor):
    assert rates(decay=decay)[step - 1] == pytest.approx(factor)


@pytest.mark.parametrize("warmup", WARMUPS)
@pytest.mark.parametrize("decay", DECAYS)
@pytest.mark.parametrize("length", [0, 20, 100])
def test_every_pair_rises_to_the_peak_and_never_again(warmup, decay, length):
    found = rates(warmup=warmup, decay=decay, warmup_steps=length)
    top = found.index(max(found))
    assert min(found) > 0
    assert found[top] == pytest.approx(1)
    assert found[:top] == sorted(found[:top])
    assert found[top:] == sorted(found[top:], reverse=True)


def test_noam_has_the_scale_of_tensor2tensor():
    found = rates(25_600, decay="noam", lr=0.2, warmup_steps=6400)
    assert (found[6399], found[-1]) == pytest.approx((0.0025, 0.00125))


def test_a_share_stretches_with_the_run_and_steps_do_not():
    assert TrainConfig(warmup_share=0.1).warmup_length(5000) == 500
    assert TrainConfig(warmup_steps=100).warmup_length(5000) == 100
