"""What must hold for every sampler and scheduler. A new one is tested as soon as it is named."""

from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster.search import samplers, schedulers
from cluster.spec.settings import SamplerName, SchedulerName
from qatune.analysis.tables.views import trial_row
from tests.support.simulation import Simulation, distance_from_best_rate

every_sampler = pytest.mark.parametrize("sampler", get_args(SamplerName))
every_scheduler = pytest.mark.parametrize("scheduler", get_args(SchedulerName))
few, some = settings(max_examples=5), settings(max_examples=20)
RATES = {"lr": {"choice": [10 ** (-n / 10) for n in range(10, 50)]}}  # which a grid can list


def partly_diverging(config):
    return None if config["train.lr"] > 0.02 else distance_from_best_rate(config)


def assert_an_interruption_changes_nothing(search, moment):
    whole, cut = (Simulation(search, partly_diverging, train=RATES) for _ in range(2))
    cut.run(until=moment)
    assert list(map(trial_row, cut.run())) == list(map(trial_row, whole.run()))


@pytest.mark.parametrize(
    ("package", "names"), [(samplers, SamplerName), (schedulers, SchedulerName)]
)
def test_each_file_is_a_named_algorithm_with_its_paper(package, names):
    files = {path.stem: path for path in Path(package.__file__).parent.glob("[!_]*.py")}
    assert files.keys() == set(get_args(names))
    for path in files.values():
        assert '), "' in " ".join(path.read_text().split('"""')[1].split()), path


@every_sampler
def test_no_config_is_invalid_or_repeated(sampler):
    model = {"name": "qanet", "hidden_size": {"choice": [8, 9]}, "heads": {"int": [1, 4]}}
    train = {"lr": 1e-3, "warmup": {"choice": ["none", "linear"]}, "warmup_steps": {"int": [1, 2]}}
    ranked = Simulation({"trials": 99, "sampler": sampler}, model=model, train=train).run(3)
    pairs = Counter((t.config["model.hidden_size"], t.config["model.heads"]) for t in ranked)
    # Without a warm-up its length makes no difference, which leaves three schedules.
    assert pairs == dict.fromkeys([(8, 1), (8, 2), (8, 4), (9, 1), (9, 3)], 3)


@every_sampler
def test_every_config_lies_in_one_branch_of_the_space(sampler):
    branches = [
        {"name": "bidaf", "hidden_size": {"choice": [8, 16]}},
        {"name": "qanet", "hidden_size": 12, "heads": {"choice": [1, 2, 3]}},
    ]
    model = {"name": None, "hidden_size": None, "one_of": branches}
    search = {"trials": 35, "sampler": sampler}
    simulation = Simulation(search, partly_diverging, model=model, train=RATES)
    for trial in simulation.run(4):
        leaves = simulation.plan.spec.space.best_variants(trial.config)[0].leaves
        assert all(trial.config[key] in leaf.domain for key, leaf in leaves.items())
    assert len(simulation.trials) == 35


@every_sampler
def test_the_seed_decides_what_is_proposed(sampler):
    def rates(seed):
        simulation = Simulation({"trials": 12, "sampler": sampler, "seed": seed}, train=RATES)
        return [trial.config["train.lr"] for trial in simulation.run(2)]

    assert rates(0) == rates(0) != rates(1)


# CMA-ES starts its distribution anew.
@pytest.mark.parametrize("sampler", [name for name in get_args(SamplerName) if name != "cmaes"])
@few
@given(st.floats(0, 40), st.integers(0, 99))
def test_a_resumed_sampler_proposes_the_same(sampler, moment, seed):
    assert_an_interruption_changes_nothing({"trials": 14, "seed": seed, "sampler": sampler}, moment)


@every_scheduler
@few
@given(st.floats(0, 40), st.integers(0, 99))
def test_a_resumed_scheduler_decides_the_same(scheduler, moment, seed):
    search = {"trials": 12, "seed": seed, "sampler": "random", "scheduler": scheduler}
    assert_an_interruption_changes_nothing(search, moment)


@every_scheduler
@some
@given(st.integers(1, 30), st.integers(1, 8), st.integers(0, 99), st.integers(2, 4))
def test_a_trial_budget_ends_with_the_best_fully_trained(
    scheduler, trials, workers, seed, reduction
):
    search = {"trials": trials, "seed": seed, "sampler": "random", "reduction": reduction}
    ranked = Simulation(search | {"scheduler": scheduler}).run(workers)
    assert len(ranked) == trials
    assert {trial.state for trial in ranked} <= {"completed", "stopped"}
    assert all((trial.cause is None) == (trial.state == "completed") for trial in ranked)
    assert ranked[0].state == "completed"
    distances = [distance_from_best_rate(trial.config) for trial in ranked]
    # A prediction may prefer a trial that scores a fraction of a point less.
    assert distances[0] <= min(distances) + (0.5 if scheduler == "planned" else 0)


@every_scheduler
@some
@given(st.floats(0.1, 30), st.integers(1, 6), st.integers(0, 99))
def test_a_time_budget_has_a_winner_and_overruns_by_one_trial_at_most(
    scheduler, time, workers, seed
):
    search = {"time": f"{time:.2f}s", "seed": seed, "sampler": "random", "scheduler": scheduler}
    simulation = Simulation(search)
    assert simulation.run(workers)[0].state == "completed"
    assert simulation.now <= time + 9.01


@every_scheduler
def test_the_reference_is_trained_in_full_however_bad(scheduler):
    search = {"trials": 9, "reference": {"train.lr": 0.9}, "scheduler": scheduler}
    simulation = Simulation(search)
    simulation.run(3)
    assert (simulation.trials[0].listed, simulation.trials[0].state) == (0, "completed")
