"""A training under a deadline, on a clock that only its steps move."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.trainables.training.test_trainer import start
from trainables.storage import LocalFolder
from trainables.training import checkpoints, deadline
from trainables.training.deadline import Deadline
from trainables.training.trainer import Trainer

LONG = {"train.steps": 1000, "train.warmup_steps": 3}


@pytest.fixture
def clock(monkeypatch):
    """A step takes `clock.step(now)` seconds. `clock.rates` has each step's rate."""
    clock, step = SimpleNamespace(now=0.0, step=lambda _: 1.0, rates=[]), Trainer._step

    def timed(trainer, number):
        clock.rates.append(trainer.schedule.rate(number) / trainer.schedule.peak)
        clock.now += clock.step(clock.now)
        step(trainer, number)

    monkeypatch.setattr(Trainer, "_step", timed)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.mark.parametrize(
    "seconds", [lambda _: 1, lambda now: 1 if now < 40 else 2.5, lambda now: 2 if now < 50 else 0.7]
)
def test_it_ends_on_time_with_its_rate_decayed_however_the_speed_drifts(data, clock, seconds):
    clock.step, trainer = seconds, start(data, LONG)
    trainer.deadline = Deadline(100)
    trainer.advance()
    progress = trainer.progress
    assert (progress.state, progress.total_steps) == ("completed", progress.step)
    assert progress.evaluations[-1].examples == progress.examples
    assert clock.now == pytest.approx(100, abs=3)
    assert clock.rates[-1] < 0.03


def test_it_never_outgrows_its_config(data, clock):
    trainer = start(data, {"train.steps": 12})
    trainer.deadline = Deadline(100)
    trainer.advance()
    assert (trainer.progress.state, trainer.progress.step) == ("completed", 12)


def test_a_restored_training_goes_on_at_the_rate_that_it_had(data, clock, tmp_path):
    first, second = start(data, LONG), start(data, LONG)
    first.deadline, second.deadline = Deadline(40), Deadline(40)
    for _ in range(30):
        first.advance(0)
    checkpoints.save(first, LocalFolder(tmp_path))
    checkpoints.restore(second, LocalFolder(tmp_path))
    second.advance()
    assert second.progress.step == 40
    assert all(before > after for before, after in pairwise(clock.rates[3:]))
