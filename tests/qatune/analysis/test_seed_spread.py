"""Tables under `search.seeds`."""

import csv
import io
from statistics import fmean, stdev

import pytest

import qatune
from tests.qatune.analysis.test_tables import printed
from tests.support.noisy import saved


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    """Two blocks add 5 F1, and the heads nothing."""
    model = {"name": "qanet", "heads": {"choice": [1, 2]}, "blocks": {"int": [1, 2]}}
    search = {"seeds": 3, "sampler": "grid", "scheduler": "none"}
    search["reference"] = {"model.heads": 1, "model.blocks": 1}
    folder = tmp_path_factory.mktemp("ablation") / "run"
    return saved(folder, 4, lambda config, _: 5 * config["model.blocks"], model, **search)


def winner_as_text(run):
    scores = [seed["f1"] for seed in qatune.load_run(run).winner.evaluations[-1].by_seed]
    return f"{fmean(scores):.1f} ± {stdev(scores):.1f}"


@pytest.mark.parametrize("form", ["text", "markdown", "latex"])
@pytest.mark.parametrize("options", [[], ["--rung", "last"], ["--by", "heads,blocks"]])
def test_a_reader_is_shown_the_spread(ablation, form, options, capsys):
    shown = printed(capsys, ablation, "--format", form, *options)
    assert winner_as_text(ablation) in shown.replace(r"$\pm$", "±")
    assert form != "latex" or shown.isascii()


def test_csv_has_the_spread_and_the_gain_over_the_reference(ablation, capsys):
    rows = list(csv.DictReader(io.StringIO(printed(capsys, ablation, "--format", "csv"))))
    assert f"{float(rows[0]['f1']):.1f} ± {float(rows[0]['f1_sd']):.1f}" == winner_as_text(ablation)
    assert [row["trial"] for row in rows if not row["gain"]] == ["0"]
    for row in (row for row in rows if row["gain"]):
        assert float(row["gain_low"]) < 5 * (int(row["model.blocks"]) - 1) < float(row["gain_high"])


def test_the_seeds_show_the_noise_where_the_configs_are_too_few(ablation):
    table = qatune.load_run(ablation).table("importance").set_index("setting")
    assert table.verdict.to_dict() == {"model.blocks": "matters", "model.heads": "cannot tell"}


def test_the_report_shows_the_spread(ablation):
    assert qatune.load_run(ablation).report().read_text().count(winner_as_text(ablation)) >= 2
