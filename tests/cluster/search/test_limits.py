"""`search.limits`. Sizes are real, and latencies are the sizes in thousands, unless it is said."""

import json

import pytest

import qatune
from cluster.backends.in_process import InProcess
from cluster.spec.footprint import footprint
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from cluster.workflows.model_costs import measure_costs
from qatune.cli.main import main
from tests.support.commands import tiny
from tests.support.simulation import Simulation, distance_from_best_rate
from trainables.profiling import model_costs
from trainables.state.config import TrialConfig
from trainables.storage import open_folder

WIDTHS = {"hidden_size": {"choice": [4, 8, 16, 32]}}


@pytest.fixture
def timed_by_size(monkeypatch):
    def latency(reader, *_):
        timed.append(sum(parameter.numel() for parameter in reader.parameters()) / 1000)
        return timed[-1]

    timed = []
    monkeypatch.setattr(model_costs, "latency_ms", latency)
    return timed


def larger_is_better(config):
    return distance_from_best_rate(config) + 20 / config["model.hidden_size"]


def searched(search, model):
    simulation = Simulation(search, larger_is_better, model=model)
    simulation.info.costs = measure_costs(simulation.plan, InProcess())
    return simulation, simulation.run()


@pytest.mark.parametrize("sampler", ["guided", "tpe", "random"])
def test_what_is_over_a_limit_costs_no_trial(timed_by_size, sampler):
    search = {"trials": 12, "sampler": sampler, "limits": {"latency_ms": 80}}
    _, trials = searched(search, WIDTHS | {"dropout": {"uniform": [0, 0.3]}})
    assert len(set(timed_by_size)) == 4
    assert timed_by_size[4:] == [max(timed_by_size)]  # only the one over the limit is timed again
    assert len(trials) == 12
    assert max(trial.config["model.hidden_size"] for trial in trials) == 16
    assert {trial.latency_ms for trial in trials} <= set(sorted(timed_by_size)[:3])


def test_only_a_disturbed_timing_is_replaced_by_a_second(monkeypatch):
    timings = iter([30.0, 11.0, 4.0, 9.0, 4.5])
    monkeypatch.setattr(model_costs, "latency_ms", lambda *_: next(timings))
    model = {"hidden_size": {"choice": [4, 8, 16]}}
    plan = Simulation({"trials": 3, "limits": {"latency_ms": 10}}, model=model).plan
    costs = measure_costs(plan, InProcess())
    assert [latency for latency, _ in costs.values()] == [4.5, 11.0, 4.0]


def test_a_grid_is_what_fits_of_it(timed_by_size):
    simulation = Simulation(
        {"sampler": "grid", "limits": {"parameters": 30_000}}, model=WIDTHS, train={"lr": 0.01}
    )
    simulation.info.costs = measure_costs(simulation.plan, InProcess())
    assert sorted(trial.config["model.hidden_size"] for trial in simulation.run()) == [4, 8]


def test_in_a_large_space_it_learns_where_the_limit_lies(timed_by_size):
    branches = [
        {"name": "bidaf", "hops": {"int": [1, 2]}},
        {"name": "qanet", "heads": 1, "blocks": {"int": [1, 2]}, "dropout": {"uniform": [0, 0.2]}},
    ]
    model = {"name": None, "hidden_size": {"log_int": [4, 64]}, "one_of": branches}
    simulation, trials = searched({"trials": 20, "limits": {"parameters": 25_000}}, model)
    sizes = [footprint(simulation.plan, TrialConfig.from_flat(t.config)).parameters for t in trials]
    assert len(trials) == 20
    assert 20_000 < sizes[0] <= max(sizes) <= 25_000
    assert max(timed_by_size[32:]) < 50 < max(timed_by_size[:32])


@pytest.mark.parametrize(
    ("search", "said"),
    [
        ({"limits": {"parameters": 99}}, r"nearest is hidden_size=4, .* Raise parameters to \d+,"),
        ({"limits": {"latency_ms": 1}}, r"nearest is hidden_size=4, .* Raise latency_ms to \d"),
        (
            {"limits": {"latency_ms": 80}, "reference": {"model.hidden_size": 32}},
            r"search.reference: hidden_size=32, with .* over search.limits",
        ),
        ({"limits": {"latency": 5}}, r"limits.latency is not a setting. Did you mean latency_ms"),
        ({"limits": {"parameters": 0}}, r"search.limits.parameters should be greater"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_any_training(timed_by_size, search, said):
    with pytest.raises(qatune.SpecError, match=said):
        qatune.check(tiny(model=WIDTHS, search=search))


@pytest.mark.slow
def test_every_trial_has_a_real_latency_and_any_can_be_retrained(tmp_path, unsupervised, capfd):
    model = {"hidden_size": {"choice": [4, 128]}}
    spec = tiny(model=model, train={"steps": 2}, search={"sampler": "grid", "scheduler": "none"})
    run = tmp_path / "run"
    record = searches.start(load_spec(spec), open_folder(run), InProcess(), qatune.Observer())
    small, large = sorted(record.trials, key=lambda trial: trial.parameters)
    assert small.latency_ms > 0 < large.latency_ms
    loser = record.info.ranked(record.trials)[1]
    with pytest.raises(SystemExit, match="0"):
        main(["retrain", str(run), f"--trial={loser.number}", "--no-baseline", "--format=json"])
    details = json.loads(capfd.readouterr().out)
    assert (details["trial"], details["parameters"]) == (loser.number, loser.parameters)
    assert details["latency_ms"] > 0
    with pytest.raises(qatune.InputError, match="has 2 trials"):
        qatune.retrain(run, trial=2)

    limited = {"search.limits.parameters": small.parameters, "search.start_from": str(run)}
    folder = open_folder(tmp_path / "limited")
    record = searches.start(load_spec(spec, limited), folder, InProcess(), qatune.Observer())
    assert [trial.parameters for trial in record.trials] == [small.parameters]
    with pytest.raises(qatune.InputError, match=r"search\.limits\.parameters was"):
        qatune.resume(folder.location, overrides={"search.limits.parameters": 10**9})
    for width, is_over in ((2, False), (8, True)):
        with pytest.raises(SystemExit, match="0"):
            main(["retrain", str(folder), "--no-baseline", f"--set=model.hidden_size={width}"])
        assert ("is over search.limits.parameters" in capfd.readouterr().err) == is_over
