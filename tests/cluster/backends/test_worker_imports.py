"""A Ray worker only supervises the process that trains, so it needs no torch."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import ray

from cluster.backends.ray_cluster import ray_backend
from tests.support.simulation import Simulation

LOAD = "import pickle, sys; pickle.load(sys.stdin.buffer); print('torch' in sys.modules)"


class Submitted(Exception):
    """Carries the Trainable that Tune was given."""


def test_the_trainable_that_tune_sends_to_workers_imports_no_torch(monkeypatch):
    def tuner(trainable, **_):
        raise Submitted(trainable)

    monkeypatch.setattr("ray.tune.Tuner", tuner)
    monkeypatch.setattr("ray.tune.with_parameters", lambda trainable, **_: trainable)
    simulation = Simulation({"trials": 1})
    with pytest.raises(Submitted) as submitted:
        ray_backend(None)._run(SimpleNamespace(plan=simulation.plan))
    pickled = ray.cloudpickle.dumps(submitted.value.args[0])
    done = subprocess.run([sys.executable, "-c", LOAD], input=pickled, capture_output=True)
    assert done.stdout == b"False\n", done.stderr
