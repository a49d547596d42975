"""Long questions are read whole, in training and by saved, exported and transformers models."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import qatune
from cluster.run.resume.changes import refuse_changed_spec
from cluster.run.resume.overrides import apply_overrides
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models.data.batching.truncation import QuestionCutWarning
from qa_models.inference.engine import Engine
from tests.support.commands import tiny
from tests.support.simulation import Simulation
from trainables.training.batch_loader import Split
from trainables.training.trainer import Trainer

CONTEXT = "The mill was built in 1851. " * 90


def row(words, ending="who", context=CONTEXT):
    return {"id": f"{words}-{ending}", "question": "a " * (words - 1) + ending, "context": context}


def data_with(folder, lengths):
    answers = {"answers": {"text": ["1851"], "answer_start": [CONTEXT.rindex("1851")]}}
    rows = [row(words, context=f"{CONTEXT}{n}") | {"id": n} for n, words in enumerate(lengths)]
    (folder / "long.jsonl").write_text("\n".join(json.dumps(each | answers) for each in rows))
    return {"train": str(folder / "long.jsonl"), "validation": 0.2, "test": None}


@pytest.fixture
def stored(inputs):
    return inputs.parent / "stored"


@pytest.mark.parametrize(
    "name", ["format-1/best", "pretrained", "export-words", "export-pretrained"]
)
def test_a_question_is_read_to_its_end_whatever_else_is_asked(name, stored):
    model = qatune.load_model(stored / name)
    rows = [row(300, "mill"), row(300, "in"), row(5), row(130), row(301, context="In 1851.")]
    together = model.answer_all(rows)
    assert together[0].score != pytest.approx(together[1].score, abs=1e-7)
    for asked, found in zip(rows, together, strict=True):
        (alone,) = model.answer_all([asked])
        assert (alone.answer, alone.score) == (found.answer, pytest.approx(found.score, abs=1e-4))
    answers = qatune.predict(model, rows, warn=pytest.fail)
    assert list(answers.values()) == [found.answer for found in together]


def test_a_question_past_the_encoders_positions_is_named(stored):
    model, notes = qatune.load_model(stored / "export-pretrained"), []
    rows = [row(200), row(600, "a")]
    qatune.predict(model, rows, warn=notes.append)
    (note,) = notes
    assert "question 600-a " in note and "has 600 tokens" in note and "first 374" in note
    with pytest.warns(QuestionCutWarning, match="has 600 tokens"):
        model.answer_all(rows)


def test_training_reads_the_longest_question_and_shortens_only_its_window(tmp_path, encoder):
    spec = tiny(data=data_with(tmp_path, [3, 300] * 5), train={"batch_size": 8})
    plan = qatune.check(spec | {"model": {"name": "pretrained", "encoder": encoder}})
    assert not [note for note in plan.notes if "max_question" in note]
    config = plan.spec.single()
    training = Trainer(config, plan.data)
    asked = training.data.train.tokens.questions[:, 1]
    assert config.model.max_question == asked.max() >= 300

    questions, starts = training.order.at(0)
    (part,) = training._batch_loader.build(questions, starts, Split())
    read, windows = part.batch.question_mask.sum(1), part.batch.context_mask.sum(1)
    assert read.tolist() == asked[questions].tolist()
    assert set(windows.tolist()) == {384, 514 - 16 - asked.max()}
    training.reader.eval()
    mixed = training.reader(part.batch)
    for n, size in enumerate(windows):
        (one,) = training._batch_loader.build(questions[n : n + 1], starts[n : n + 1], Split())
        assert torch.allclose(training.reader(one.batch)[0, :size], mixed[n, :size], atol=1e-4)


def test_a_saved_models_limit_grows_and_a_users_own_holds(tmp_path, stored):
    spec = {
        "data": data_with(tmp_path, [90] * 10),
        "train": {"init_from": f"{stored}/format-1/best"},
    }
    assert qatune.check(spec).sample(1)[0]["model.max_question"] == 90
    assert qatune.check(spec, ["model.max_question=64"]).sample(1)[0]["model.max_question"] == 64


def test_an_earlier_run_keeps_its_length(tmp_path):
    simulation = Simulation({"trials": 2}, data=data_with(tmp_path, [90] * 10))
    given = load_spec(simulation.info.spec).plain()
    del simulation.info.data["needs"]["max_question"]
    simulation.info.spec["model"]["max_question"] = 64
    simulation.record.save_info()
    refuse_changed_spec(simulation.record, given)
    plan = make_plan(apply_overrides(simulation.record, 3, None, ()))
    assert plan.sample(1)[0]["model.max_question"] == 64


class Pointing(Engine):
    """Gives the first token a logit as the start, and the last one as the end."""

    position_limit = 0

    def __init__(self, logit):
        self.logit = logit

    def logits(self, arrays):
        found = np.zeros((*arrays["context"].shape, 2))
        found[0, 0, 0] = found[0, arrays["context_mask"].sum() - 1, 1] = self.logit
        return found


def test_a_transformers_model_gives_a_long_answer_if_it_is_sure(stored, tmp_path):
    ignored = shutil.ignore_patterns("model.json")
    folder = shutil.copytree(stored / "pretrained", tmp_path / "model", ignore=ignored)
    model, context = qatune.load_model(folder), "a " * 59 + "a"
    sure, unsure = (replace(model, reader=Pointing(logit)) for logit in (9, 3))
    assert sure.answer("Which?", context).answer == context
    for limited in (unsure, qatune.load_model(sure, max_answer=30)):
        assert len(limited.answer("Which?", context).answer.split()) <= 30


@pytest.mark.parametrize(("positions", "window"), [(64, 36), (128, 84), (384, 304), (512, 384)])
def test_a_transformers_model_gets_a_window_that_it_can_hold(positions, window, stored, tmp_path):
    ignored = shutil.ignore_patterns("model.json")
    folder = shutil.copytree(stored / "pretrained", tmp_path / "model", ignore=ignored)
    config = transformers.AutoConfig.from_pretrained(folder, max_position_embeddings=positions)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(folder)
    model = qatune.load_model(folder, always_answer=True)
    assert model.config.window == window
    assert all(qatune.predict(model, [row(5), row(positions // 2)], warn=pytest.fail).values())
