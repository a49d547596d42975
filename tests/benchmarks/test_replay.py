import numpy as np
import pytest

from benchmarks.record_curves import read_curves
from benchmarks.replay import contest, ours, summary
from benchmarks.replay.clock import play
from benchmarks.replay.peers import Hyperband, RandomAsha, RandomSearch, Stock, TopFew


@pytest.fixture(scope="module")
def table():
    return contest.load_table("attention")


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


def test_nor_does_qatune(table):
    seconds = 12 * table.training_seconds
    trials = ours.search(table, 0, 2, seconds / 2).record.trials
    assert 0.8 * seconds < sum(trial.seconds for trial in trials) <= seconds
    assert sum(trial.state == "stopped" for trial in trials) > len(trials) / 2


def test_a_paired_interval_ignores_what_the_seeds_share():
    shared = np.random.default_rng(0).uniform(1, 9, 50)
    assert summary.paired_ratio(shared / 2, shared) == pytest.approx((0.5, 0.5, 0.5))
