"""What must hold of a run after any fault."""

import time
from contextlib import suppress

import psutil


def assert_nothing_lost(before, after):
    """`before` and `after` are runs opened at two moments."""
    later = {trial.number: trial for trial in after.trials}
    for trial in before.trials:
        now = later[trial.number]
        assert now.config == trial.config
        assert now.evaluations[: len(trial.evaluations)] == trial.evaluations
        assert now.step >= trial.step
        if trial.state in ("completed", "diverged", "collapsed"):
            assert now == trial


def assert_complete(run, trials):
    info, found = run.record.info, run.record.trials
    assert info.finished
    assert [trial.number for trial in found] == list(range(trials))
    assert len({str(trial.config) for trial in found}) == trials
    assert {trial.state for trial in found} <= {"completed", "stopped", "diverged", "collapsed"}
    assert run.winner is not None
    for trial in found:
        assert [each.examples for each in trial.evaluations] == info.rungs[: len(trial.evaluations)]
    # No trial that was left behind is expected to beat the winner.
    if info.spec["search"]["scheduler"] == "planned":
        expected = [mean for mean, _ in info.predictions.values()]
        assert info.predictions[run.winner.number][0] == max(expected)
    else:
        scores = [t.evaluations[-1].f1 for t in found if t.state == "completed"]
        assert run.winner.evaluations[-1].f1 == max(scores)


def survivors(processes, seconds=60):
    """Those of `processes` that are still there after some time to end."""

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + seconds
    while (processes := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.2)
    return processes
