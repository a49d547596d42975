import pytest

from benchmarks.false_alarms import replay
from benchmarks.record_curves import read_curves
from trainables.state.config import TrialConfig
from trainables.state.progress import Point
from trainables.training.health import diagnose
from trainables.training.trainer import Trainer


def history(loss_at, steps, lr=1e-3, growth=0.0):
    return [
        Point(
            step=step,
            loss=loss_at(step),
            chance=9.8,
            lr=lr,
            gradient_norm=1,
            parameter_norm=10 + growth * step,
        )
        for step in range(10, steps + 1, 10)
    ]


def test_a_fall_back_to_chance_is_seen_even_during_the_warmup():
    found = str(diagnose(history(lambda step: 8 if step <= 100 else 9.8, 160), 5000, 32))
    assert found.startswith("The loss fell to 8.00")
    assert found.endswith("is likely too high.")


def test_a_short_spike_is_no_collapse():
    points = history(lambda step: 12 if 100 < step <= 130 else 7, 300)
    assert not any(diagnose(points[:count], 0, 32) for count in range(1, len(points)))


@pytest.mark.parametrize(
    ("growth", "cause"), [(0, "too low"), (1e-3, "no signal"), (0.1, "too high")]
)
def test_staying_at_chance_counts_only_once_the_rate_is_up(growth, cause):
    points = history(lambda _: 9.79, 2000, growth=growth / 2)
    assert diagnose(points, 2000, 32) is None
    found = diagnose(points, 1000, 32)
    assert cause in found.label
    assert cause in str(found)


def test_a_slow_start_is_no_collapse():
    assert diagnose(history(lambda step: 9.8 - step / 2500, 500), 0, 32) is None


def test_false_alarms_stay_under_two_in_a_hundred_recorded_runs():
    found = replay(read_curves("attention"))
    assert found["runs"] >= 150
    assert found["false alarms"] < 0.02 * found["learned"]
    assert found["caught"] > found["ended within 1% of chance"] / 2


@pytest.mark.parametrize(("stop", "state"), [(True, "collapsed"), (False, "completed")])
def test_a_real_training_is_ended_unless_the_check_is_off(data, stop, state):
    config = {"model.name": "transformer", "model.hidden_size": 16, "model.heads": 1}
    config |= {"model.norm": "post", "model.join": "dot", "model.modelling_blocks": 0}
    config |= {"model.positions": "sinusoidal", "model.word_match": False}
    config |= {"train.lr": 2, "train.steps": 200, "train.batch_size": 16}
    config |= {"train.decay": "constant", "train.stop_on_collapse": stop}
    training = Trainer(TrialConfig.from_flat(config), data)
    training.advance()
    assert (training.progress.state, training.progress.step < 200) == (state, stop)
