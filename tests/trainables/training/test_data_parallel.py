"""One training in two real processes, joined by gloo."""

from contextlib import closing

import pytest
import torch

import qatune
from tests.support.commands import tiny
from tests.support.misbehaving import NAME
from tests.trainables.training.test_trainer import BASE, finish, limited_to, start
from trainables.storage import LocalFolder
from trainables.training import checkpoints, data_parallel
from trainables.worker.jobs import Job, reports

pytestmark = pytest.mark.slow
# Adam would make whole steps of the rounding errors in gradients that are truly 0.
PLAIN = {"train.optimizer": "adadelta", "train.lr": 3, "train.steps": 12}


@pytest.fixture(scope="module", autouse=True)
def no_process_is_left():
    yield
    data_parallel.stop_workers()


def losses(training):
    return [point.loss for point in training.history] + [training.progress.evaluations[-1].loss]


@pytest.mark.parametrize(
    "changes",
    [
        {"train.batch_size": 7, "train.weight_average": 0.9},
        {"train.batch_size": 1},
        {"model.name": "qanet", "model.survival": 0.5, "model.blocks": 1},
    ],
)
def test_two_processes_learn_what_one_does(data, changes):
    one, two = (finish(start(data, PLAIN | changes, processes=count)) for count in (1, 2))
    assert losses(two) == pytest.approx(losses(one), rel=1e-4)
    torch.testing.assert_close(two.reader.state_dict(), one.reader.state_dict(), atol=1e-4, rtol=0)


def test_a_process_may_split_its_part_alone(data):
    changes = PLAIN | {"train.batch_size": 8}
    two = finish(limited_to(2, start(data, changes, processes=2)))
    assert two.progress.batch_parts == 2
    assert losses(two) == pytest.approx(losses(finish(start(data, changes))), rel=1e-4)


def test_a_resumed_training_equals_an_unbroken_one(data, tmp_path):
    changes = {"model.dropout": 0.2, "train.optimizer": "muon", "model.hidden_size": 16}
    first = start(data, changes, rungs=[40], processes=2)
    first.advance()
    checkpoints.save(first, LocalFolder(tmp_path))
    whole, second = finish(first), start(data, changes, processes=2)
    checkpoints.restore(second, LocalFolder(tmp_path))
    torch.testing.assert_close(finish(second).snapshot()[0], whole.snapshot()[0], rtol=0, atol=0)


def test_train_takes_processes_and_leaves_none(tmp_path):
    others = [child for child, _ in data_parallel.start_workers(2, torch.device("cpu"))._others]
    spec = tiny(train={"steps": 6})
    one, two = (
        qatune.train(spec, tmp_path / str(count), {"resources.processes": count})
        for count in (2, 1)
    )
    assert two.validation["loss"] == pytest.approx(one.validation["loss"], rel=1e-3)
    assert all(child.poll() is not None for child in others)


def test_a_killed_process_is_a_death_and_one_that_raises_an_error(data, tmp_path):
    """The training with the killed rank goes on from its checkpoint, as a driver would have it."""

    def last_report(fault, rungs):
        (tmp_path / fault).mkdir(exist_ok=True)
        (tmp_path / fault / "trial.json").touch()
        config = BASE | {"model.name": NAME, "model.fault": fault, "train.steps": 4}
        terms = {"threads": 1, "gpus": 0, "processes": 2, "folder": str(tmp_path / fault)}
        with closing(reports(Job(config=config, data=str(data.folder), rungs=rungs, **terms))) as r:
            return list(r)[-1]

    died = last_report("rank 1 is killed", [8])
    assert (died.error.kind, died.error.how) == ("process_died", "rank 1, SIGKILL")
    assert last_report("rank 1 is killed", [8]).progress.state == "completed"
    raised = last_report("rank 1 raises", [])
    assert "ValueError: this rank is no good" in raised.error.message
    assert "in misbehave_in_training" in raised.trace
