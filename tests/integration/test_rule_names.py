"""Every score comes with the name of the rules that gave it."""

import json

import pytest

import qatune
from cluster.backends import preflight
from cluster.run.upgrade.records import upgrade_result
from qatune.cli.main import main
from tests.support.paths import STORED
from tests.support.simulation import Simulation

KORQUAD = "KorQuAD (ko)"
STORED_RUN = STORED / "format-1"


def printed(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, arguments)))
    assert exit.value.code == 0
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def korean(inputs):
    return inputs / "faults/korean-particles.csv"


@pytest.fixture(scope="module")
def unseen(korean, tmp_path_factory):
    """The same questions, about other years."""
    path = tmp_path_factory.mktemp("unseen") / "korean.csv"
    path.write_text(korean.read_text("utf-8").replace(" 19", " 18").replace(",19", ",18"), "utf-8")
    return path


@pytest.fixture(scope="module")
def trained(korean, tmp_path_factory, private_cache):
    spec = {
        "name": "korean",
        "data": {"train": str(korean), "validation": 0.25, "test": "synthetic:test:5"},
        "model": {"name": "bidaf", "hidden_size": 8},
        "train": {"steps": 40, "batch_size": 8, "lr": 0.01},
    }
    return qatune.train(spec, tmp_path_factory.mktemp("korean") / "model")


def test_a_word_reader_learns_to_leave_off_a_particle(trained, unseen):
    assert trained.validation["em"] == 100
    assert qatune.evaluate(unseen, qatune.load_model(trained.folder)).em == 100


def test_a_model_names_the_rules_of_validation_and_test(trained):
    result = json.loads((trained.folder / "result.json").read_text())
    assert (result["validation_rule"], result["test_rule"]) == (KORQUAD, "SQuAD")
    card = (trained.folder / "README.md").read_text()
    assert "on validation, by the rules of KorQuAD" in card
    assert "on test, by the rules of SQuAD." in card


def test_an_export_keeps_the_tokenizer_and_names_the_rule(trained, unseen, tmp_path):
    result = qatune.export_onnx(trained.folder, tmp_path / "onnx", data=unseen)
    assert (result.changed, result.export.f1, result.rule) == (0, 100, KORQUAD)
    assert f"F1: 100.0, against 100.0, by the rules of {KORQUAD}." in result.sentences()


def test_evaluate_and_data_name_the_rule(korean, capsys):
    arguments = "evaluate", korean, korean.with_suffix(".pred.json")
    assert f"F1 90.9091  on 40 questions, by the rules of {KORQUAD}" in printed(capsys, *arguments)
    assert json.loads(printed(capsys, *arguments, "--format", "json"))["rule"] == KORQUAD
    assert KORQUAD in printed(capsys, "data", korean)


@pytest.mark.parametrize("form", ["text", "json", "csv", "markdown", "latex"])
@pytest.mark.parametrize("request_", [[], ["--by", "lr"], ["--view", "funnel"]], ids=str)
def test_a_table_names_the_rule(capsys, request_, form):
    assert "SQuAD" in printed(capsys, "table", STORED_RUN, *request_, "--format", form)


def test_a_stored_run_names_the_rule_that_scored_it(tmp_path):
    run = qatune.load_run(STORED_RUN)
    assert run.rows()[0]["rule"] == qatune.status(STORED_RUN).leader["rule"] == "SQuAD"
    assert "by the rules of SQuAD" in run.findings()[0].text
    page = run.report(tmp_path / "report.html").read_text()
    assert "on test, by the rules of SQuAD" in page
    named = upgrade_result({"candidates": [], "test": None}, {"data": {"language": "ko"}})
    assert (named["validation_rule"], named["test_rule"]) == (KORQUAD, None)


def test_a_retraining_names_both_rules(korean, tmp_path, unsupervised, monkeypatch):
    monkeypatch.setattr(preflight, "local_slots", lambda spec: 1)
    simulation = Simulation({"trials": 1}, train={"steps": 3, "lr": {"choice": [0.01, 0.02]}})
    simulation.run()
    run = simulation.save(tmp_path / "run")
    result = qatune.retrain(run, [f"data.test={korean}"], baseline=False)
    assert (result.details["validation_rule"], result.details["test_rule"]) == ("SQuAD", KORQUAD)
    assert any(f"on test, by the rules of {KORQUAD}" in line for line in result.sentences())
    assert qatune.compare([run, STORED_RUN])["test_rule"].tolist() == [KORQUAD, "SQuAD"]
