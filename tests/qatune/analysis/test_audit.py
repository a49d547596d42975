import math

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qatune
from cluster.workflows.retraining import bootstrap
from qa_models.data.examples.questions import Question
from tests.qatune.analysis.conftest import simulated


def said(run, topic):
    return [each for each in qatune.load_run(run).findings() if each.topic == topic]


def test_an_edge_is_named_and_its_range_grown(simulate):
    run = simulate({"trials": 30}, lambda config: -math.log10(config["train.lr"]))
    assert "train.lr" in said(run, "edge")[0].text
    assert "top of the range" in said(run, "edge")[0].text
    assert qatune.load_run(run).next_spec()["train"]["lr"] == {"log": [1e-5, 0.3]}


def test_a_best_value_inside_its_range_is_no_concern(simulate):
    assert said(simulate({"trials": 30}), "edge") == []


def test_where_the_rate_becomes_unstable(run):
    loaded = qatune.load_run(run)
    lowest = min(t.config["train.lr"] for t in loaded.trials if t.broken)
    assert f"from a learning rate of {lowest:.3g}" in said(run, "stability")[0].text
    assert loaded.next_spec()["train"]["lr"]["log"][1] == pytest.approx(lowest, rel=0.05)


@pytest.mark.parametrize("penalty", [0, 9])
def test_a_bias_against_long_warmups_is_found_only_where_it_is(simulate, penalty):
    def loss(config):
        return config["train.lr"] + penalty * config["train.warmup_share"]

    run = simulate({"trials": 60}, loss, train={"warmup_share": {"uniform": [0, 0.5]}})
    assert len(said(run, "warmup")) == bool(penalty)


@settings(max_examples=12)
@given(st.integers(0, 999), st.sampled_from([-1, 1]), st.booleans())
@pytest.mark.slow
def test_the_next_spec_is_accepted_wherever_the_best_lies(tmp_path_factory, seed, sign, breaks):
    sizes = {"heads": {"choice": [2, 3]}, "blocks": {"int": [1, 2]}, "passes": {"int": [1, 3]}}
    branches = [{"name": "qanet", "hidden_size": {"choice": [6, 9]}, **sizes}]
    train = {"steps": None, "examples": 360, "batch_size": {"choice": [4, 8]}}
    train |= {"warmup_steps": {"log_int": [1, 45]}}

    def loss(config):
        numbers = [math.log(value) for value in config.values() if type(value) is int and value]
        return None if breaks and config["train.lr"] > 1e-4 else 30 + sign * sum(numbers) / 9

    model = {
        "name": None,
        "hidden_size": None,
        "one_of": branches,
        "dropout": {"uniform": [0, 0.6]},
    }
    search = {"trials": 12, "seed": seed}
    run = simulated(tmp_path_factory.mktemp("run"), search, loss, model=model, train=train)
    assert qatune.check(qatune.load_run(run).write_next_spec()).spec.search.start_from == str(run)


@pytest.mark.slow
def test_optuna_dashboard_opens_the_export(run, tmp_path):
    import optuna_dashboard
    from werkzeug.test import Client

    loaded, url = qatune.load_run(run), f"sqlite:///{tmp_path}/studies.db"
    assert [loaded.to_optuna(tmp_path / "studies.db") for _ in range(2)] == ["tiny", "tiny-2"]
    best = optuna.load_study(study_name="tiny", storage=url).best_trial
    assert (best.number, best.value) == (loaded.winner.number, loaded.winner.evaluations[-1].f1)
    dashboard = Client(optuna_dashboard.wsgi(url))
    study = dashboard.get("/api/studies").json["study_summaries"][0]["study_id"]
    assert len(dashboard.get(f"/api/studies/{study}").json["trials"]) == 60


def test_tensorboard_gets_a_curve_for_each_trial(simulate, tmp_path):
    qatune.load_run(simulate({"trials": 3})).to_tensorboard(tmp_path / "board")
    events = [path.read_bytes() for path in (tmp_path / "board").glob("trial-*/events*")]
    assert [b"validation/f1" in each and b"train/loss" in each for each in events] == [True] * 3


def scores(rng, gain, seeds=3):
    """40 articles of 10 questions. Articles differ, and so do seeds."""
    articles = np.repeat(np.random.default_rng(0).normal(0, 10, 40), 10)
    return 60 + gain + articles + rng.normal(0, 2, (seeds, 1)) + rng.normal(0, 20, (seeds, 400))


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 3), (15, 28, 30)])
def test_a_gain_is_called_real_when_it_is(gain, least, most, monkeypatch):
    monkeypatch.setattr(bootstrap, "_DRAWS", 1000)
    rng, articles = np.random.default_rng(1), np.repeat(np.arange(40), 10)
    found = [bootstrap.compare(scores(rng, gain), scores(rng, 0), articles) for _ in range(30)]
    assert least <= sum(each["verdict"] != "noise" for each in found) <= most
    one_seed = bootstrap.compare(scores(rng, 30, 1), scores(rng, 0, 1), articles)
    assert one_seed["verdict"] == "unknown"


def test_the_interval_resamples_articles_and_not_questions():
    values = np.repeat(np.random.default_rng(0).normal(0, 10, 50), 100)
    low, high = bootstrap.interval(values[None], np.repeat(np.arange(50), 100))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / math.sqrt(50), rel=0.1)


def test_a_few_articles_or_a_perfect_score_do_not_make_the_interval_narrow():
    questions = [Question(str(n), "?", f"context {n // 2}", (), f"{n % 2}") for n in range(80)]
    scores = np.tile([0, 0, 100, 100], 20)[None]  # both articles score 50
    low, high = bootstrap.score_interval(scores, bootstrap.articles_of(questions))
    assert high - low == pytest.approx(2 * 1.96 * 50 / math.sqrt(40), rel=0.1)
    perfect = bootstrap.score_interval(100 + 0 * scores, bootstrap.articles_of(questions))
    assert perfect == pytest.approx([95.5, 100], abs=0.05)
