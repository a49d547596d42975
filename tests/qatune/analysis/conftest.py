import pytest

import qatune
from tests.support.noisy import saved
from tests.support.simulation import Simulation, distance_from_best_rate


def simulated(folder, search, loss=distance_from_best_rate, until=float("inf"), **sections):
    simulation = Simulation({"sampler": "random"} | search, loss, **sections)
    simulation.run(until=until)
    return simulation.save(folder)


@pytest.fixture
def simulate(tmp_path):
    return lambda *arguments, name="run", **more: simulated(tmp_path / name, *arguments, **more)


@pytest.fixture
def search(tmp_path):
    return lambda *arguments, **more: qatune.load_run(saved(tmp_path / "a run", *arguments, **more))


def told(run):
    return " ".join(finding.text for finding in run.findings())


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """The rate matters most and diverges above 0.03, heads help a little, blocks do nothing."""

    def loss(config):
        if config["train.lr"] > 0.03:
            return None
        return 2 + 3 * distance_from_best_rate(config) - 0.4 * config["model.heads"]

    model = {"name": "qanet", "heads": {"choice": [1, 2, 4]}, "blocks": {"int": [1, 3]}}
    return simulated(tmp_path_factory.mktemp("analysis") / "run", {"trials": 60}, loss, model=model)
