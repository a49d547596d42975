"""What is concluded from noisy scores. `benchmarks.calibration` measures how often it is right."""

import math
import re

import pytest

import qatune
from benchmarks.calibration.checks import judge
from benchmarks.calibration.searches import continued, searched
from benchmarks.calibration.truth import Truth
from tests.qatune.analysis.conftest import told
from tests.support.noisy import MODEL, nothing, peak, reversing, saved

RATE = {"lr": {"log": [1e-4, 1e-1]}}


def test_where_nothing_has_an_effect_there_is_seldom_a_claim_or_advice(tmp_path):
    def is_quiet(seed):
        run = qatune.load_run(saved(tmp_path / str(seed), 14, nothing, train=RATE, seed=seed))
        verdicts = {*run.table("importance").verdict, *run.table(by="blocks").verdict}
        return verdicts == {"cannot tell", "highest"} and not any(f.concern for f in run.findings())

    assert sum(map(is_quiet, range(10))) >= 9


@pytest.mark.parametrize(("scheduler", "rung"), [("none", 360), ("asha", 120)])
def test_tables_and_audit_go_by_one_rung(search, scheduler, rung):
    run = search(8 if scheduler == "none" else 45, reversing, train=RATE, scheduler=scheduler)
    tables = [run.table("importance"), run.table("pareto"), run.table(by="heads,lr")]
    assert [set(table.rung) for table in tables] == [{rung}] * 3
    assert f"trials scored after {rung} examples" in told(run)


@pytest.mark.parametrize("scheduler", ["none", "planned"])
def test_a_setting_is_judged_by_the_later_rung_if_the_first_misleads(search, scheduler):
    run = search(60, reversing, train=RATE, scheduler=scheduler)
    assert re.search(r"model.blocks matters: 4 beats .* More helps", told(run))


def test_a_setting_that_changes_only_the_loss_is_seldom_said_to_matter(tmp_path):
    def matters(seed):
        run = qatune.load_run(saved(tmp_path / str(seed), 14, nothing, seed=seed, scheduler="none"))
        for trial in run.record.trials:
            for scores in trial.evaluations:
                scores.loss += trial.config["model.heads"]
        return "model.heads matters" in told(run)

    assert sum(map(matters, range(8))) <= 2


def test_an_estimate_allows_for_a_setting_that_was_tried_beside_good_rates(search):
    first = [
        {"model.heads": heads, "train.lr": 10 ** (-3 + n / 40 + poor)}
        for heads, poor_ones in ((1, 2), (2, 10))
        for n in range(12)
        for poor in [1.3 * (n < poor_ones)]
    ]
    model = {"name": "qanet", "heads": {"choice": [1, 2]}}
    run = search(24, lambda c, _: peak(c), model, RATE, first=first, scheduler="none")
    one, two = run.table(by="heads").itertuples()
    assert one.mean_f1 - two.mean_f1 > 3
    assert abs(one.estimate - two.estimate) < 1
    assert "worse" not in (one.verdict, two.verdict)


def test_an_estimate_allows_for_the_luck_of_the_trials_that_went_on(search):
    table = search(200, nothing, train=RATE, scheduler="asha").table(by="heads", rung="last")
    assert table.mean_f1.mean() > 50.5
    assert table.estimate.mean() == pytest.approx(50, abs=0.4)


def test_each_warmup_is_judged_at_its_own_best_rate(search):
    def gain(config, _share):
        return peak(config, -3.5) + 3 if config["train.warmup"] == "linear" else peak(config, -2.5)

    train = RATE | {"warmup": {"choice": ["linear", "exponential"]}}
    run = search(60, gain, {"name": "qanet"}, train, scheduler="none")
    table = run.table(by="warmup", at_best="lr").set_index("train.warmup")
    assert table.verdict.to_dict() == {"linear": "highest", "exponential": "worse"}
    assert table["train.lr"].map(math.log10).tolist() == pytest.approx([-2.5, -3.5], abs=0.3)
    assert table.behind_low["exponential"] < 3 < table.behind_high["exponential"]
    assert "With each warmup at its own best rate, linear" in told(run)


def test_the_rates_within_noise_of_the_best(search):
    run = search(40, lambda c, _: peak(c), {"name": "qanet"}, RATE, scheduler="none")
    ends = re.search(r"Within noise of the best: ([\d.]+\d) to ([\d.]+\d)", told(run)).groups()
    assert [math.log10(float(end)) for end in ends] == pytest.approx([-3.58, -2.42], abs=0.25)


def test_an_untried_config_that_should_win_is_named_and_tried_next(search):
    def gain(config, _share):
        return peak(config) + 4 * (config["model.heads"] == 2)

    first = [{"model.heads": 1, "train.lr": 10 ** (-4 + n / 4)} for n in range(12)]
    first += [{"model.heads": 2, "train.lr": 10 ** (-1.5 + n / 20)} for n in range(8)]
    model = {"name": "qanet", "heads": {"choice": [1, 2]}}
    run = search(20, gain, model, RATE, first=first, scheduler="none")
    assert "An untried config may be better: with heads=2" in told(run)
    assert run.next_spec()["search"]["first"][0]["model.heads"] == 2


def test_what_was_hardly_tried_is_named_and_tried_next(search):
    first = [{"train.lr": 0.02 + n / 1000} for n in range(12)]
    run = search(12, nothing, {"name": "qanet"}, RATE, first=first)
    assert "one trial or none: train.lr 0.0001 to 0.000562," in told(run)
    listed = qatune.check(run.next_spec()).spec.listed()
    assert [config["train.lr"] for config in listed] == [0.000237, 0.00133, 0.0075]


@pytest.mark.parametrize(("poor", "grown"), [([1], False), ([1, 1, 1], False), ([2, 2, 2], True)])
def test_a_list_grows_only_if_its_last_step_is_known_to_rise(search, poor, grown):
    first = [{"model.heads": heads} for heads in [*poor, *[4] * (9 - len(poor))]]
    model = MODEL | {"blocks": 1}
    run = search(9, lambda config, _: 4 * config["model.heads"], model, RATE, first=first)
    assert (8 in run.next_spec()["model"]["heads"]["choice"]) == grown


def test_a_value_that_breaks_training_is_named(search):
    run = search(30, nothing, train=RATE, breaks=lambda config: config["model.heads"] == 4)
    assert re.search(r"With model.heads=4, (\d+) of \1 trials broke, against 0 ", told(run))


def test_a_setting_of_one_branch_is_judged_within_it(search):
    def gain(config, _share):
        return 5 * (config["model.name"] == "qanet") + config.get("model.heads", 0)

    branches = [{"name": "transformer", "heads": 1}, MODEL | {"blocks": 1}]
    model = {"name": None, "one_of": branches}
    table = search(40, gain, model, RATE, scheduler="none", seed=1).table("importance")
    effects = table.set_index("setting")
    assert effects.effect_low["model.heads"] < 3 < effects.effect_high["model.heads"]
    assert effects.verdict[["model.name", "train.lr"]].tolist() == ["matters", "cannot tell"]


def test_the_benchmark_holds_a_search_against_its_truth():
    cases = judge(searched("unstopped, 40", 1), Truth(1))
    assert (cases["false effect"], cases["found"]) == ([False], [True])
    assert sum(cases["marginal"]) > 0.8 * len(cases["marginal"])


def test_the_benchmark_goes_on_from_the_trials_of_a_search():
    first = searched("default, 20", 1)
    second = continued(first.info.spec, first, Truth(1))
    assert len(second.trials) > len(first.trials)
    assert first.winner().config in [trial.config for trial in second.trials]
