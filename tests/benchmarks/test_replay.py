from importlib import import_module
from random import Random

import numpy as np
import pytest

from benchmarks.record_curves import read_curves
from benchmarks.replay import bowl, comparison, ours, summary
from benchmarks.replay.clock import play
from benchmarks.replay.flat import FlatSpace
from benchmarks.replay.outside import outside_tasks
from benchmarks.replay.peers import Hyperband, RandomAsha, RandomSearch, Stock, TopFew
from search_spaces.space import random_chooser


@pytest.fixture(scope="module")
def table():
    return comparison.load_table("attention")


def test_a_recorded_config_gets_its_own_curve(table):
    for run in read_curves("attention"):
        recorded = [scores["f1"] for scores in run["evaluations"]]
        assert table.curve(run["config"]).f1 == pytest.approx(recorded, abs=1e-4)


def test_a_config_near_the_best_is_good_but_not_the_best(table):
    best = max(read_curves("attention"), key=lambda run: table.curve(run["config"]).final_f1)
    near = best["config"] | {"train.lr": best["config"]["train.lr"] * 1.3}
    assert table.top < table.curve(near).final_f1 < table.best - 0.1


@pytest.mark.parametrize("peer", [RandomSearch, RandomAsha, Stock, Hyperband, TopFew])
def test_no_peer_gets_more_than_its_budget_or_leaves_much_unused(table, peer):
    seconds = 12 * table.training_seconds
    player = peer(table, 0, seconds / 2) if peer is TopFew else peer(table, 0)
    play(player, 2, [12])
    assert 0.8 * seconds < sum(run.seconds for run in player.runs) <= seconds
    # All but random search stop most of their runs.
    stopped = sum(run.rung < len(table.rungs) - 1 for run in player.runs)
    assert (stopped > len(player.runs) / 2) == (peer is not RandomSearch)


@pytest.mark.parametrize(("package", "name"), [("syne_tune", "Cqr"), ("neps", "PriorBand")])
def test_nor_does_a_peer_of_another_environment(table, package, name):
    pytest.importorskip(package, reason="see benchmarks/replay/requirements.txt")
    player = getattr(import_module(f"benchmarks.replay.{name.lower()}"), name)(table, 0)
    play(player, 2, [4])
    assert 0.6 < sum(run.seconds for run in player.runs) / (4 * table.training_seconds) <= 1
    assert sum(run.rung < len(table.rungs) - 1 for run in player.runs) > len(player.runs) / 2


def test_no_search_is_told_a_test_score(table, monkeypatch):
    monkeypatch.setattr(table, "_test", np.full(len(read_curves("attention")), 99.0))
    play(peer := Hyperband(table, 0), 1, [8])
    told = {t.number: t.value for t in peer._study.trials if t.state.name == "COMPLETE"}
    driver, curves = ours.search(table, 0, 1, 4 * table.training_seconds)
    winner = driver.record.winner()
    pairs = [(value, peer.runs[number].curve) for number, value in told.items()]
    pairs.append((winner.evaluations[-1].f1, curves[winner.number]))
    assert told and all(value == curve.f1[-1] != curve.test_f1 for value, curve in pairs)


def test_a_flat_point_gives_its_config_back():
    space = comparison.load_table("readers").spec.space
    flat, choose = FlatSpace(space), random_chooser(Random(0))
    for config in (space.draw(choose) for _ in range(50)):
        assert flat.config(flat.point(config)) == config


def test_nor_does_qatune(table):
    seconds = 12 * table.training_seconds
    trials = ours.search(table, 0, 2, seconds / 2)[0].record.trials
    assert 0.8 * seconds < sum(trial.seconds for trial in trials) <= seconds
    assert sum(trial.state == "stopped" for trial in trials) > len(trials) / 2


@pytest.mark.parametrize("too_high", [1, 10, 100])
def test_twelve_trials_find_the_best_rate_however_wrong_the_recipe(too_high):
    assert np.mean(bowl.losses(too_high, seeds=5, workers=1)) < 2.5


def test_a_paired_interval_ignores_what_the_seeds_share():
    shared = np.random.default_rng(0).uniform(1, 9, 50)
    assert summary.paired_ratio(shared / 2, shared) == pytest.approx((0.5, 0.5, 0.5))


def test_an_outside_task_gives_each_row_once_and_tells_everybody_which(public_data):
    task = outside_tasks(public_data / "curves", "lcbench", "design")[0]
    trainer, config = task.trainer(), task.spec.space.draw(lambda _, domain: domain.low)
    first, second = trainer(config), trainer(config)
    assert first.config != second.config
    assert task.trainer()(second.config) is second

    driver, curves = ours.search(task, 0, 1, 2 * task.training_seconds)
    assert all(curves[t.number].config.items() <= t.config.items() for t in driver.record.trials)
    play(peer := Hyperband(task, 0), 1, [2])
    assert [t.params for t in peer._study.trials] == [run.curve.config for run in peer.runs]


@pytest.mark.parametrize("name", ["lcbench", "taskset"])
def test_no_task_is_both_for_design_and_for_the_report(public_data, name):
    parts = [outside_tasks(public_data / "curves", name, part) for part in ("design", "report")]
    design, report = ({task.name for task in part} for part in parts)
    assert design and report and not design & report
