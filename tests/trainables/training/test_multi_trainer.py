from statistics import fmean

import pytest

import qatune
from cluster.backends.in_process import InProcess
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from tests.support.commands import tiny
from tests.trainables.training.test_trainer import finish, start
from trainables.storage import LocalFolder, open_folder
from trainables.training import checkpoints
from trainables.training.multi_trainer import MultiTrainer

SHORT = {"train.steps": 6, "model.dropout": 0.1}


def test_each_seed_scores_as_it_would_alone_however_it_is_cut(data, tmp_path):
    def one(seed, _fold=0):
        return start(data, SHORT | {"train.seed": seed}, rungs=[8])

    while True:
        together = MultiTrainer(one, 2)
        checkpoints.restore(together, LocalFolder(tmp_path))
        if together.progress.state == "completed":
            break
        together.advance(0)
        together.advance(0)
        checkpoints.save(together, LocalFolder(tmp_path))
    alone = [finish(one(seed)) for seed in range(2)]
    for rung, scores in enumerate(together.progress.evaluations):
        assert scores.by_seed == [each.progress.evaluations[rung].scores() for each in alone]
        assert scores.loss == fmean(seed["loss"] for seed in scores.by_seed)
    assert (rung, together.progress.step, together.progress.examples) == (1, 6, 24)
    assert together.report()["history"] == alone[0].report()["history"]


def test_one_seed_that_breaks_ends_the_config(data):
    def one(seed, _fold=0):
        return start(data, SHORT | {"train.seed": seed, "train.lr": 1e30 if seed else 0.01})

    progress = finish(MultiTrainer(one, 3)).progress
    assert (progress.state, progress.evaluations) == ("diverged", [])
    assert progress.reason.startswith("On seed 1: ")


def test_a_search_judges_by_the_mean_and_retrains_on_other_seeds(tmp_path, unsupervised):
    spec = tiny(
        train={"steps": 4, "lr": {"choice": [1e-5, 0.02]}}, search={"sampler": "grid", "seeds": 2}
    )
    run = tmp_path / "run"
    record = searches.start(load_spec(spec), open_folder(run), InProcess(), qatune.Observer())
    last = record.winner().evaluations[-1]
    assert last.f1 == fmean(seed["f1"] for seed in last.by_seed)
    assert len({seed["loss"] for seed in last.by_seed}) == 2
    assert qatune.retrain(run, seeds=1, baseline=False).details["seeds"] == [2]
    with pytest.raises(qatune.InputError, match=r"search\.seeds was 2, and is now 3"):
        qatune.resume(run, overrides=["search.seeds=3"])
