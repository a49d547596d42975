"""Whether a search was worth it: `retrain` against what the user would have had without one."""

import numpy as np
import pytest

import qatune
from cluster.backends import preflight
from cluster.workflows.retraining import bootstrap
from tests.support.commands import tiny
from tests.support.simulation import Simulation

pytestmark = pytest.mark.usefixtures("unsupervised")


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr(preflight, "local_slots", lambda spec: 1)


def searched(folder, **sections):
    simulation = Simulation({"trials": 2}, **sections)
    simulation.run()
    return simulation.save(folder / "run")


def configs(run):
    return [trial.config for trial in qatune.load_run(run / "retraining").record.trials]


def test_the_default_config_is_announced_trained_once_and_beaten(tmp_path, capsys):
    train = {"steps": 18, "lr": {"choice": [0.03, 0.04]}, "beta1": 0.8}
    run = searched(tmp_path, train=train)
    result = qatune.retrain(run, seeds=2)
    assert "One more training is added: bidaf" in capsys.readouterr().err
    *_, default = configs(run)
    assert len(configs(run)) == 3
    assert (default["train.lr"], default["train.beta1"]) == (0.002, 0.8)
    (baseline,) = result.details["baselines"]
    assert baseline["gain"] == pytest.approx(result.test["f1"] - baseline["f1"])
    assert baseline["against"] == "default"
    assert baseline["interval"][0] < baseline["gain"] > 10
    assert [each["trial"] for each in result.details["candidates"]] == [result.details["trial"]]
    assert result.details["compute"]["search_seconds"] == sum(
        trial.seconds for trial in qatune.load_run(run).trials
    )
    assert "Against the default config" in (run / "best/README.md").read_text()
    assert qatune.retrain(run, seeds=2, baseline=False).details["baselines"] == []


def test_a_model_that_tuning_made_worse_says_so_first(tmp_path):
    start = qatune.train(tiny(), tmp_path / "start")
    train = {"steps": 9, "lr": {"choice": [2, 3]}, "init_from": str(start.folder)}
    run = searched(tmp_path, train=train)
    result = qatune.retrain(run)
    untuned, default = result.details["baselines"]
    assert untuned["f1"] == pytest.approx(start.test["f1"])
    assert configs(run)[-1]["train.lr"] == 5e-4
    assert max(untuned["interval"] + default["interval"]) < 0
    assert "made the model worse. Against the model that it started from" in result.sentences()[0]


def test_a_winner_that_is_the_default_costs_no_training(tmp_path):
    run = searched(tmp_path, train={"steps": 3, "lr": {"choice": [0.002, 1]}})
    assert "The winner is the default config" in qatune.retrain(run).sentences()[1]
    assert len(configs(run)) == 1


def test_defaults_that_do_not_fit_the_spec_are_told(tmp_path, caplog):
    model = {"name": "qanet", "hidden_size": 6, "heads": {"choice": [1, 2]}, "blocks": 1}
    run = searched(tmp_path, model=model, train={"steps": 2})
    assert qatune.retrain(run).details["baselines"] == []
    assert "4 heads do not divide" in caplog.text


def test_an_interval_against_one_seed_covers_the_truth(monkeypatch):
    monkeypatch.setattr(bootstrap, "_DRAWS", 400)
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        ours, theirs = (np.repeat(rng.normal(size=(n, 1)), 2, 1) for n in (3, 1))
        low, high = bootstrap.compare(ours, theirs, ["a", "b"])["interval"]
        covered += low < 0 < high
    assert 180 <= covered <= 198
