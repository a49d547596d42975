"""Defaults that follow from the training data, and the warnings about what is still cut off."""

import json

import pytest

import qatune
from cluster.run.record import RunRecord, TrialReader
from cluster.run.resume.changes import refuse_changed_spec
from cluster.run.resume.overrides import apply_overrides, stored_spec
from cluster.spec.plain_specs import single_spec
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models.errors import InputError
from tests.support.commands import tiny
from tests.support.paths import STORED
from tests.support.simulation import Simulation
from trainables.profiling.validation_time import validation_seconds
from trainables.training.trainer import Trainer

CLAUSE = "either party may end this " + "long " * 34 + "agreement"  # 40 words


def contracts(folder, padding=0, question="Which clause ends it?"):
    """The `data` section for 20 contracts that have `padding` more words."""
    rows = [
        {"question": question, "context": f"Contract {n}. {CLAUSE}. Island law{' x' * padding}."}
        | {"answers": {"text": [CLAUSE], "answer_start": [len(f"Contract {n}. ")]}}
        for n in range(20)
    ]
    (folder / "contracts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"train": str(folder / "contracts.jsonl"), "validation": 0.2, "test": None}


def notes_on(plan, setting):
    return [note for note in plan.notes if setting in note]


def test_long_answers_are_learned_and_the_model_keeps_its_limit(tmp_path):
    spec = tiny(data=contracts(tmp_path), train={"steps": 30})
    result = qatune.train(spec, tmp_path / "model")
    assert result.validation["f1"] == 100
    assert not notes_on(result, "max_answer")
    assert qatune.load_model(result.folder).config.max_answer == 40

    again = tiny(train={"init_from": str(result.folder)})  # on short answers
    assert qatune.check(again).sample(1)[0]["model.max_answer"] == 40


def test_a_saved_models_limit_grows_with_new_data(tmp_path):
    saved = STORED / "format-1/best"
    spec = {"data": contracts(tmp_path), "train": {"init_from": str(saved)}}
    assert qatune.check(spec).sample(1)[0]["model.max_answer"] == 40


def test_each_tokenizer_gets_its_own_limit(tmp_path, encoder):
    models = [{"name": "bidaf"}, {"name": "pretrained", "encoder": encoder}]
    plan = qatune.check(tiny(data=contracts(tmp_path)) | {"model": {"one_of": models}})
    limits = {config["model.name"]: config["model.max_answer"] for config in plan.sample(2)}
    assert limits["pretrained"] > limits["bidaf"] == 40
    assert plan.describe()["answers"] == f"up to 40 words or {limits['pretrained']} tokens"
    assert not notes_on(plan, "max_answer")


def test_limits_that_the_user_sets_hold_and_are_warned_of(tmp_path):
    data = contracts(tmp_path, question="why " * 70)
    model = {"max_answer": {"choice": [15, 50]}, "max_question": 60, "window": 30}
    (tmp_path / "test").mkdir()
    test = contracts(tmp_path / "test", question="how " * 70)["train"]
    plan = qatune.check(tiny(data=data | {"test": test}, model=model))
    assert {config["model.max_answer"] for config in plan.sample(9)} == {15, 50}
    for setting in ("max_answer (15 words)", "max_question (60 words)", "window (30 words)"):
        (note,) = notes_on(plan, f"model.{setting}")
        assert note.startswith("data.train: 16 of 16 ")
        assert note.endswith("4 of 4 in data.validation and 20 of 20 in data.test.")


def test_an_epoch_of_long_documents_has_two_windows_a_question(tmp_path):
    spec = tiny(data=contracts(tmp_path, padding=1950), train={"steps": None, "epochs": 1})
    plan = qatune.check(spec)
    assert (plan.rungs[-1], plan.epochs) == (32, 1)
    assert plan.describe()["windows"].startswith("32 are trained on in an epoch, and 36 are read")
    assert notes_on(plan, "validating may take longer than training")
    assert qatune.check(spec, ["train.windows_per_question=1"]).rungs[-1] == 16

    unsaid = qatune.check(spec | {"train": {}})
    assert (unsaid.rungs[-1], unsaid.sample(1)[0]["train.epochs"]) == (96, 3)

    training = Trainer(plan.spec.single(), plan.data)
    steps = [training.order.at(step) for step in range(4)]
    placed = {q for asked, starts in steps for q in asked[starts <= 3]}  # where the answer begins
    assert len(placed) == 16


def test_the_estimate_of_a_validation_counts_whole_documents(tmp_path, monkeypatch):
    plan = qatune.check(tiny(data=contracts(tmp_path, padding=5950)))
    training, windows = Trainer(plan.spec.single(), plan.data), []
    training.reader.register_forward_pre_hook(lambda _, given: windows.extend(given[0].context))
    monkeypatch.setattr("time.perf_counter", lambda: len(windows))  # a second for each window
    assert validation_seconds(training) == pytest.approx(4 * 29)
    assert len(windows) < 29


def test_a_run_keeps_what_its_data_decided(tmp_path):
    simulation = Simulation({"trials": 2}, data=contracts(tmp_path))
    assert {trial.config["model.max_answer"] for trial in simulation.run()} == {40}
    simulation.info.data["needs"]["max_answer"][""] = 33  # as another release may have found
    plan = make_plan(apply_overrides(simulation.record, 3, None, ()))
    assert plan.sample(1)[0]["model.max_answer"] == 33
    simulation.info.data["needs"]["max_answer"] = "long"
    with pytest.raises(InputError, match=r"run\.json: is damaged"):
        stored_spec(simulation.record)


@pytest.mark.parametrize("name", ["bidaf", {"choice": ["bidaf", "baseline"]}])
def test_a_run_of_the_first_release_keeps_its_defaults(tmp_path, name):
    sections = {"data": contracts(tmp_path, padding=1950), "model": {"name": name}}
    simulation = Simulation({"trials": 2}, train={"steps": None}, **sections)
    given = load_spec(simulation.info.spec).plain()
    del simulation.info.data["needs"]
    if name == "bidaf":  # with a choice of models, that release wrote no defaults either
        simulation.info.spec["model"]["max_answer"] = 15
    simulation.info.format = given["data"]["version"] = 1
    simulation.record.save_info()
    record = RunRecord.read(simulation.record.folder, TrialReader(simulation.record.folder))
    refuse_changed_spec(record, given)
    plan = make_plan(apply_overrides(record, 3, None, ()))
    (config,) = plan.sample(1)
    assert (config["model.max_answer"], plan.rungs[-1]) == (15, 16)
    winner = single_spec("a", plan.spec.data, plan.resolve(config), plan.spec.resources)
    assert qatune.check(winner).sample(1) == [config]  # as a retraining has it
