import pytest

from trainables.profiling.gpu_packing import PackingLimits, choose
from trainables.profiling.throughput import MeasurementFailed, Memory

H100 = Memory(tensors=3000, overhead=700, total=80_000)


def busy(share):
    """A GPU that one trial keeps busy for this share of the time."""
    return lambda trials, _gpus: 1000 * min(trials * share, 1)


@pytest.mark.parametrize(
    ("share", "memory", "room", "trials", "reason"),
    [
        (0.25, H100, PackingLimits(8, 99), 4, "6 gain less than 10%"),
        (0.95, H100, PackingLimits(8, 99), 1, "950, 1,000 examples a second with 1, 2 on a GPU"),
        (0.1, H100, PackingLimits(5, 99), 5, "cores for no more"),
        (0.1, H100, PackingLimits(8, 2), 2, "not enough trials"),
        (0.1, Memory(3500, 400, 16_000), PackingLimits(8, 99), 3, "no more fit in 16,000 MB"),
        (0.1, Memory(100, 400, 4000), PackingLimits(8, 99), 3, "a CUDA context each"),
        (0.1, Memory(15_000, 400, 16_000), PackingLimits(8, 99), 1, "no more fit"),
    ],
)
def test_as_many_trials_as_gain_and_fit(share, memory, room, trials, reason):
    packing = choose(busy(share), memory, room)
    assert (packing.trials, packing.gpus) == (trials, 1)
    assert reason in packing.reason
    assert packing.slowdown == pytest.approx(max(1, trials * share))


def test_a_count_that_fails_is_not_taken():
    def pace(trials, _gpus):
        if trials > 2:
            raise MeasurementFailed("CUDA out of memory")
        return trials

    packing = choose(pace, H100, PackingLimits(8, 99))
    assert (packing.trials, "3 failed (CUDA out of memory)" in packing.reason) == (2, True)


@pytest.mark.parametrize(("paces", "gpus"), [({1: 10, 2: 19, 4: 30}, 4), ({1: 10, 2: 11}, 1)])
def test_idle_gpus_go_to_one_trial_if_it_gains(paces, gpus):
    assert choose(lambda _, count: paces[count], H100, PackingLimits(8, 1, gpus=6))[:2] == (1, gpus)
