import numpy as np
import pytest

from benchmarks.record_curves import read_curves
from benchmarks.replay import contest, summary
from benchmarks.replay.clock import play
from benchmarks.replay.peers import RandomSearch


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


@pytest.mark.parametrize("policy", contest.ENTRIES)
def test_no_policy_gets_more_than_its_budget_or_leaves_much_unused(table, policy):
    entry, seconds = contest.ENTRIES[policy], 12 * table.training_seconds
    player = entry.make(table, 0, *[seconds / 2] * entry.knows_budget)
    play(player, 2, [12])
    assert 0.8 * seconds < sum(run.seconds for run in player.runs) <= seconds
    # All but random search stop most of their runs.
    stopped = sum(run.rung < len(table.rungs) - 1 for run in player.runs)
    assert (stopped > len(player.runs) / 2) == (entry.make is not RandomSearch)


def test_a_paired_interval_ignores_what_the_seeds_share():
    shared = np.random.default_rng(0).uniform(1, 9, 50)
    assert summary.paired_ratio(shared / 2, shared) == pytest.approx((0.5, 0.5, 0.5))
