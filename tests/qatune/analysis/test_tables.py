import csv
import io
import re
import shutil
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import qatune
from cluster.text import latex, printable
from qatune.analysis.table import Table
from qatune.analysis.tables.views import VIEWS
from qatune.cli.main import main
from tests.support.commands import qatune as run_command

REQUESTS = [*(["--view", view] for view in VIEWS), ["--by", "lr"], ["--by", "lr,warmup"]]


def printed(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["table", *map(str, arguments)])
    assert exit.value.code == 0, capsys.readouterr().err
    return capsys.readouterr().out


@pytest.mark.parametrize("rung", [1, 2, 3])
def test_a_cross_table_averages_one_rung(run, rung):
    loaded = qatune.load_run(run)
    table = loaded.table(by="heads,blocks", rung=rung)
    assert table["trials"].sum() == 60
    for row in table[table.scored > 0].to_dict("records"):
        alike = [t for t in loaded.trials if all(t.config[k] == row[k] for k in table.columns[:2])]
        scores = [t.evaluations[rung - 1].f1 for t in alike if len(t.evaluations) >= rung]
        assert (row["scored"], row["mean_f1"]) == (len(scores), pytest.approx(fmean(scores)))


def test_a_continuous_key_is_binned_and_shows_what_broke(run):
    table = qatune.load_run(run).table(by="lr")
    assert (len(table), table["trials"].sum()) == (4, 60)
    assert (table["broken"] > 0).tolist() == [False, False, False, True]


def test_importance_finds_the_rate_or_is_withheld(run, simulate):
    table = qatune.load_run(run).table("importance")
    assert table.setting.tolist() == ["train.lr", "model.heads", "model.blocks"]
    assert table.verdict.tolist() == ["matters", "matters", "hardly matters"]
    assert table.importance[0] > 0.5
    withheld = qatune.load_run(simulate({"trials": 5})).table("importance")
    assert (withheld.empty, withheld.attrs["notes"][0][:8]) == (True, "Withheld")


def test_the_funnel_and_the_failures_add_up(run):
    loaded = qatune.load_run(run)
    funnel, failures = loaded.table("funnel"), loaded.table("failures")
    assert funnel.reached[0] + failures.trials.sum() == 60
    assert funnel.went_on[:2].tolist() == funnel.reached[1:].tolist()
    assert funnel.predicts_next[:2].tolist() == pytest.approx([1, 1])


def test_the_front_holds_the_trials_that_nothing_beats(simulate):
    def loss(config):
        return 3 / config["model.hidden_size"] + config["train.lr"]

    run = simulate({"trials": 20}, loss, model={"hidden_size": {"int": [4, 40]}})
    table = qatune.load_run(run).table("pareto", rung="first")
    beaten = [
        ((table.f1 > r.f1) & (table.parameters <= r.parameters)).any() for r in table.itertuples()
    ]
    assert table.size_front.tolist() == [not each for each in beaten]


def test_filter_sort_and_top(run):
    loaded = qatune.load_run(run)
    table = loaded.table(where=["lr<1e-3", "state!=completed"], sort="-lr", top=3)
    rates = [
        r["train.lr"] for r in loaded.rows() if r["train.lr"] < 1e-3 and r["state"] != "completed"
    ]
    assert table["train.lr"].tolist() == sorted(rates, reverse=True)[:3]
    early = loaded.table(rung=1, where="f1>68.5")
    assert 0 < len(early) == sum(early.f1 > 68.5)
    assert loaded.table(by="lr", sort="lr").equals(loaded.table(by="lr"))
    assert loaded.table(sort="-f1").rung.dropna().is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "haeds"}, "Did you mean heads"),
        ({"by": "lr,heads,blocks"}, "one key or two"),
        ({"at_best": "lr"}, "needs --by"),
        ({"by": "lr", "at_best": "lr"}, "one other"),
        ({"by": "warmup", "at_best": "lr"}, "same value in every"),
        ({"where": "lr"}, "expected KEY=VALUE"),
        ({"where": "lr<small"}, "needs a number"),
        ({"rung": 7}, "take first, last"),
        ({"view": "funel"}, "Did you mean funnel"),
    ],
)
def test_bad_requests(run, options, message):
    with pytest.raises(qatune.InputError, match=message):
        qatune.load_run(run).table(**options)


def test_runs_are_compared_with_a_caution_where_they_differ(run, simulate):
    table = qatune.compare([run, simulate({"trials": 3}, name="longer", train={"steps": 90})])
    assert table[["run", "trials"]].to_numpy().tolist() == [["run", 60], ["longer", 3]]
    assert "different lengths" in table.attrs["notes"][0]


@pytest.mark.parametrize("request_", REQUESTS, ids=lambda request: request[1])
def test_every_view_fits_80_columns_in_every_state(run, simulate, request_, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    unfinished = simulate({"trials": 3}, name="none", until=0.5)
    for folder in (run, unfinished, simulate({"trials": 1}, name="one")):
        shown = printed(capsys, folder, *request_)
        assert 0 < max(map(len, shown.splitlines())) <= 80
        assert "…" not in shown
        for form in ("json", "csv", "markdown", "latex"):
            assert printed(capsys, folder, *request_, "--format", form).strip()


@pytest.mark.parametrize("request_", [[], ["--by", "beta2"], ["--by", "warmup,beta2"]])
def test_values_that_differ_never_print_alike(simulate, request_, capsys):
    values = [0.999, 0.99901, 0.99902, 0.9999]
    run = simulate(
        {"trials": 4, "sampler": "grid"}, train={"lr": 0.01, "beta2": {"choice": values}}
    )
    for form in ("text", "markdown"):
        numbers = re.findall(r"0\.99\d+", printed(capsys, run, *request_, "--format", form))
        assert sorted(map(float, numbers)) == values


def test_all_of_it_works_without_ray_and_torch(run, tmp_path):
    copy, absent = shutil.copytree(run, tmp_path / "run"), ("ray", "torch")
    assert "train.lr" in run_command("table", copy, "--view", "importance", without=absent).stdout
    run_command("report", copy, without=absent)
    assert (copy / "report.html").exists()


awkward = st.text("a _*`[]()<>|\\&#$~!=+-@\n\x1b\"',", min_size=1).filter(str.strip)


@given(awkward)
def test_text_stays_text_in_markdown(text):
    rendered = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = rendered.parse(Table("t", [{"name": text}], ["name"]).markdown())
    parts = [token for token in tokens if token.type == "inline"][-1].children
    assert {part.type for part in parts} == {"text"}
    assert "".join(part.content for part in parts) == " ".join(printable(text).split())


@given(awkward)
def test_no_csv_cell_is_a_formula(text):
    _, (name, score) = csv.reader(io.StringIO(Table("t", [{"n": text, "s": -1.5}], []).csv()))
    assert name.lstrip()[0] not in "=+-@"
    assert (name.endswith(printable(text)), score) == (True, "-1.5")


def test_text_stays_text_in_latex():
    assert latex("[a_b] 5% \\input{x}") == r"{[}a\_b{]} 5\% \textbackslash{}input\{x\}"


def test_the_front_of_latency_leaves_out_a_trial_that_has_none(simulate):
    run = qatune.load_run(simulate({"trials": 4, "scheduler": "none"}))
    for trial, latency in zip(run.trials, [9.0, None, 12.0, 3.0], strict=True):
        trial.latency_ms = latency
        run.record.save_trial(trial)
    run = qatune.load_run(run.folder)
    assert run.table("pareto").latency_front.tolist() == [True, None, False, True]
    assert "<figcaption>F1 against latency" in run.report().read_text()
