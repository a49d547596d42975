"""The default sampler, on smooth objectives whose best point is known."""

import math
import shutil
from itertools import combinations
from statistics import fmean

import pytest

import qatune
from qatune.cli.main import main
from tests.support.commands import tiny
from tests.support.misbehaving import Misbehaving
from tests.support.simulation import Simulation
from trainables.state.causes import Raised
from trainables.worker.jobs import Report

# The recipe has a rate of 0.3 / 8, no dropout and a warm-up of 5%: each far from the best.
MODEL = {"dropout": {"uniform": [0, 0.5]}}
TRAIN = {"lr": {"log": [1e-5, 1e-1]}, "warmup_share": {"log": [0.01, 1]}}
BEST = (0.25, 0.8, 0.85)


def distance(config, best=BEST):
    """In the unit cube."""
    rate, share = (math.log10(config[f"train.{key}"]) for key in TRAIN)
    return math.dist(((rate + 5) / 4, config["model.dropout"] * 2, (share + 2) / 2), best)


def searched(seed, workers=1, best=BEST, **search):
    search = {"trials": 24, "seed": seed} | search
    simulation = Simulation(search, lambda c: 4 * distance(c, best), model=MODEL, train=TRAIN)
    simulation.run(workers)
    return simulation


def distances(simulations, first=0, last=None):
    return [[distance(t.config) for t in each.trials[first:last]] for each in simulations]


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.slow
def test_the_scores_overrule_a_wrong_prior(workers):
    guided = [searched(seed, workers) for seed in range(8)]
    chance = [searched(seed, workers, sampler="random") for seed in range(8)]
    assert all(distance(each.trials[0].config) > 1 for each in guided)
    later, by_chance = (fmean(map(fmean, distances(each, 12))) for each in (guided, chance))
    assert later < 0.75 * by_chance
    assert fmean(map(min, distances(guided))) < fmean(map(min, distances(chance)))


def test_the_recipe_and_far_lower_rates_come_before_the_model():
    trials = searched(0, trials=8, first=[{"model.dropout": 0.4}]).trials
    proposers = ["spec", "recipe", "probe", "probe", *["model"] * 4]
    assert [trial.proposer for trial in trials] == proposers
    rates = [trial.config["train.lr"] for trial in trials[1:4]]
    assert rates == pytest.approx([0.3 / 8, 0.3 / 64, 0.3 / 512], rel=0.01)


@pytest.mark.parametrize("workers", [1, 6])
def test_a_small_search_tries_each_choice_and_no_near_copy(workers):
    model = {"name": "qanet", "heads": 2, "passes": {"choice": [1, 2, 3]}}
    train = {"lr": {"log": [1e-3, 1e-1]}}
    for seed in range(6):
        trials = Simulation({"trials": 6, "seed": seed}, model=model, train=train).run(workers)
        tried = [(trial.config["model.passes"], trial.config["train.lr"]) for trial in trials]
        assert {passes for passes, _ in tried} == {1, 2, 3}
        for (passes, rate), (other_passes, other_rate) in combinations(tried, 2):
            assert passes != other_passes or abs(math.log(rate / other_rate)) > math.log(1.3)


@pytest.mark.parametrize("fault", ["diverges", "raises"])
@pytest.mark.slow
def test_it_steers_away_from_configs_that_break_even_at_the_recipe(fault):
    class Faulty(Simulation):
        def advance(self, trial):
            if fault == "raises" and self.loss(trial.config) is None:
                return 1, Report(error=Raised(exception="ValueError", message="no"))
            return super().advance(trial)

    def loss(config):
        return None if config["train.lr"] > 1e-3 else 1

    def broken(sampler):
        search, count = {"trials": 36, "sampler": sampler}, 0
        for seed in range(4):
            run = Faulty(search | {"seed": seed}, loss, model=MODEL, train=TRAIN)
            count += sum(trial.broken for trial in run.run() if trial.number >= 12)
        return count

    assert broken("guided") < 0.6 * broken("random")


def test_it_finds_the_better_branch_and_option():
    branches = [{"name": "bidaf", "cell": {"choice": ["lstm", "gru"]}}, {"name": "baseline"}]

    def loss(config):
        return 1 if (config["model.name"], config.get("model.cell")) == ("bidaf", "gru") else 3

    simulation = Simulation({"trials": 40}, loss, model={"name": None, "one_of": branches})
    simulation.run()
    assert sum(loss(trial.config) == 1 for trial in simulation.trials[20:]) >= 12


@pytest.mark.slow
def test_a_time_budget_prefers_the_cheaper_of_equal_configs():
    class Costly(Simulation):
        def training_seconds(self, config):
            return 0.5 * 100 ** config["train.beta1"]

    def late_values(budget):
        train = {"lr": 0.01, "beta1": {"uniform": [0, 0.99]}}
        runs = [Costly(budget | {"seed": seed}, lambda _: 1, train=train) for seed in range(3)]
        return fmean(t.config["train.beta1"] for run in runs for t in run.run() if t.number > 10)

    assert late_values({"time": 200, "trials": 40}) < late_values({"trials": 40}) - 0.1


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """Runs whose best point is that of the tests here, and the opposite one."""
    folder, wrong = tmp_path_factory.mktemp("earlier"), tuple(1 - at for at in BEST)
    return {
        name: searched(9, best=best, trials=40, sampler="random").save(folder / name)
        for name, best in (("right", BEST), ("wrong", wrong))
    }


def test_an_earlier_run_is_a_head_start(earlier):
    taught = [searched(seed, trials=6, learn_from=[earlier["right"]]) for seed in range(12)]
    cold = [searched(seed, trials=6) for seed in range(12)]
    assert taught[0].trials[0].proposer == "earlier run"

    def first_proposals(runs):
        proposed = ([t for t in run.trials if t.proposer == "model"][:2] for run in runs)
        return fmean(distance(trial.config) for trials in proposed for trial in trials)

    assert first_proposals(taught) < 0.8 * first_proposals(cold)


@pytest.mark.slow
def test_a_wrong_earlier_run_costs_little(earlier):
    misled = [searched(seed, learn_from=earlier["wrong"]) for seed in range(6)]
    cold = [searched(seed) for seed in range(6)]
    assert fmean(map(fmean, distances(misled, 12))) < 1.25 * fmean(map(fmean, distances(cold, 12)))


def test_an_earlier_run_may_have_another_space_and_a_reader_that_is_not_here(earlier, tmp_path):
    copy = shutil.copytree(earlier["right"], tmp_path / "copy")
    for path in copy.rglob("*.json"):
        path.write_text(path.read_text().replace('"bidaf"', '"not_installed:Reader"'))
    train = {"lr": {"log": [1e-6, 1e-2]}, "beta1": {"choice": [0.8, 0.9]}}
    simulation = Simulation({"trials": 9, "learn_from": [copy]}, train=train)
    shutil.rmtree(copy)  # the new run keeps what it needs
    assert len(simulation.run()) == 9
    winner = qatune.load_run(earlier["right"]).winner
    assert simulation.trials[0].config["train.lr"] == winner.config["train.lr"]


def test_a_run_that_cannot_teach_is_refused(earlier, tmp_path):
    unscored = Simulation({"trials": 1})
    unscored.run(until=0.1)
    own = {"name": "qanet", "passes": {"int": [1, 2]}}
    for search, model, message in [
        ({"learn_from": [str(tmp_path)]}, MODEL, "is not a run"),
        ({"learn_from": [str(unscored.save(tmp_path / "new"))]}, MODEL, "has a score yet"),
        ({"learn_from": [str(earlier["right"])]}, own, r"none of the settings.*model.passes"),
        ({"learn_from": [str(earlier["right"])], "sampler": "tpe"}, MODEL, "only the guided"),
    ]:
        with pytest.raises(qatune.SpecError, match=f"search.learn_from: .*{message}"):
            qatune.check(tiny(search=search, model=model))


def test_the_leaderboard_can_show_who_proposed_each_trial(earlier, capsys):
    with pytest.raises(SystemExit):
        main(["table", str(earlier["right"]), "--view", "proposers"])
    assert capsys.readouterr().out.count(" random ") == 40


class OddReader(Misbehaving):
    class Config(Misbehaving.Config):
        hidden_size: int | str = "small"
        dropout: float | str = "none"


@pytest.mark.parametrize("widths", [["small", "large"], [0, 8]])
def test_a_custom_reader_may_give_our_names_to_other_kinds_of_values(widths, monkeypatch):
    monkeypatch.setattr(Simulation, "parameters", lambda self, config: 1)
    model = {"name": f"{__name__}:OddReader", "hidden_size": {"choice": widths}}
    simulation = Simulation({"trials": 8}, model=model)
    assert simulation.run()[0].state == "completed"
    assert all(math.isfinite(mean) for mean, _ in simulation.info.predictions.values())
