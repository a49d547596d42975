"""`data.folds`: each config is judged on every label."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.dataset import split
from qa_models.dataset.config import DataConfig
from qa_models.dataset.partition import partition
from qa_models.scoring.seen import Seen
from tests.support.commands import tiny
from tests.support.unsupervised import trials_in_this_process
from tests.trainables.training.test_trainer import finish
from trainables.state import question_scores

LABELS = "synthetic:train:130"
SPEC = tiny(
    data={"train": LABELS, "folds": 3, "test": None},
    train={"steps": None, "epochs": 2, "batch_size": 16, "lr": {"choice": [0.01, 0.03]}},
    search={"trials": 2},
)


@given(st.lists(st.integers(1, 9), min_size=12, max_size=30), st.integers(2, 4))
def test_each_question_is_in_one_fold_with_all_of_its_context(sizes, count):
    questions = [
        Question(f"{n}-{k}", "Why?", f"Text{n}")
        for n, size in enumerate(sizes)
        for k in range(size)
    ]
    parts = split.folds(questions, count)
    assert sorted(q.id for part in parts for q in part) == sorted(q.id for q in questions)
    assert sum(len({q.context for q in part}) for part in parts) == len(sizes)
    assert len(parts) == count
    assert all(0 < len(part) <= len(questions) / count + 2 * max(sizes) for part in parts)


def test_no_fold_trains_on_a_context_that_it_validates_on():
    folds = partition(DataConfig(train=LABELS, folds=4), Seen()).folds
    for train, validation in folds:
        assert not {q.context for q in train} & {q.context for q in validation}
        assert len(train) + len(validation) == 130


def test_questions_that_a_base_model_trained_on_never_validate():
    old = synthetic.read(LABELS)[:40]
    parts = partition(DataConfig(train=LABELS, folds=3), Seen.of(old, []))
    assert len(parts.validation) == 90
    assert not {q.id for q in old} & {q.id for q in parts.validation}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"folds": 1}, "data.folds should be greater than or equal to 2"),
        ({"validation": "synthetic:dev:20"}, "data.folds needs data.validation to be a share"),
        ({"train": "synthetic:train:10", "folds": 5}, "into only 2 of the 5 folds"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(data, message):
    with pytest.raises((qatune.SpecError, qatune.InputError), match=message):
        qatune.check(SPEC | {"data": SPEC["data"] | data})


def test_an_encoders_folds_have_early_rungs_only_if_asked(encoder):
    spec = SPEC | {"model": {"name": "pretrained", "encoder": encoder}}
    assert len(qatune.check(spec).rungs) == 1
    assert len(qatune.check(spec, {"search.grace": 0.25}).rungs) == 3


def test_a_trials_score_is_that_of_all_folds_questions_on_all_seeds():
    plan = make_plan(load_spec(SPEC, {"train.lr": 0.03, "search.seeds": 2}))
    job = plan.job(plan.spec.single().flat(), str(plan.data.folder))
    together = finish(job.model_copy(update={"seeds": 2}).build_all(None)).progress
    assert [scores.examples for scores in together.evaluations] == plan.rungs
    for seed, scores in enumerate(together.evaluations[-1].by_seed):
        alone = [finish(job.build_trainer(None, seed, fold)) for fold in range(3)]
        total = sum(e.progress.evaluations[-1].f1 * len(e.data.validation) for e in alone)
        assert scores["f1"] == pytest.approx(total / 130)
    by_question = question_scores.unpack(together.question_f1)
    assert (seed, len(by_question)) == (1, 130)
    assert by_question.mean() == pytest.approx(together.evaluations[-1].f1, abs=1)


def test_retraining_reports_the_cross_validated_score_and_trains_on_all_labels(tmp_path):
    with trials_in_this_process():
        run = qatune.search(SPEC, tmp_path / "run")
        result = qatune.retrain(run.folder, baseline=False)
        with pytest.raises(qatune.InputError, match=r"data\.folds was 3, and is now 4"):
            qatune.resume(run.folder, overrides={"data.folds": 4})
    assert run.record.info.data["validation_questions"] == result.details["refit_questions"] == 130
    assert result.validation == run.winner.evaluations[-1].scores()
    assert result.details["by_seed"][0]["f1"] == pytest.approx(result.validation["f1"])
    again = qatune.train(result.folder / "spec.yaml", tmp_path / "again")
    assert (again.folder / "weights.safetensors").read_bytes() == (
        result.folder / "weights.safetensors"
    ).read_bytes()
