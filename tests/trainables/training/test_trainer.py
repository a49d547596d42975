import threading

import pytest
import torch

from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from tests.support.commands import tiny
from trainables.optim.weight_average import WeightAverage
from trainables.state.config import TrialConfig
from trainables.storage import LocalFolder
from trainables.training import checkpoints
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Job, reports

BASE = {"model.name": "bidaf", "model.hidden_size": 8, "train.steps": 24, "train.batch_size": 4}
CONFIGS = [
    {"model.dropout": 0.2, "model.window": 20, "train.weight_average": 0.99},
    {"model.name": "qanet", "model.survival": 0.5, "model.blocks": 1, "model.char_filters": 4},
    {"model.name": "baseline", "train.optimizer": "adadelta", "train.lr": 0.5},
    {"model.hidden_size": 16, "train.optimizer": "muon", "train.cpu_bfloat16": True},
]


def start(data, changes=None, **options):
    return Trainer(TrialConfig.from_flat(BASE | (changes or {})), data, **options)


def finish(training):
    while training.progress.state == "running":
        training.advance()
    return training


@pytest.mark.parametrize("changes", CONFIGS)
def test_stopping_and_continuing_gives_the_same_weights(data, tmp_path, changes):
    whole = finish(start(data, changes))
    while True:  # a new training for every few steps, with other rungs and other random state
        pieces = start(data, changes, rungs=[20, 50])
        checkpoints.restore(pieces, LocalFolder(tmp_path))
        if pieces.progress.state == "completed":
            break
        torch.rand(5)
        pieces.advance(0 if pieces.progress.step < 3 else 60)
        checkpoints.save(pieces, LocalFolder(tmp_path))
    torch.testing.assert_close(pieces.snapshot()[0], whole.snapshot()[0], rtol=0, atol=0)
    assert pieces.history == whole.history


def test_a_checkpoint_goes_on_under_other_rungs(data):
    first, second = start(data, rungs=[40]), start(data, rungs=[8, 20, 60])
    first.advance()
    second.restore(*first.snapshot())
    assert [scores.examples for scores in finish(second).progress.evaluations] == [40, 60, 96]


@pytest.mark.parametrize("file", ["state.safetensors", "state.json", "manifest.json"])
def test_a_truncated_checkpoint_gives_way_to_the_one_before(data, tmp_path, file):
    training = start(data)
    for _ in range(3):
        training.advance(0)
        checkpoints.save(training, LocalFolder(tmp_path))
    _, newest = sorted(tmp_path.iterdir())
    (newest / file).write_bytes((newest / file).read_bytes()[:-5])
    restored = start(data)
    assert checkpoints.restore(restored, LocalFolder(tmp_path))
    assert restored.progress.step == 2
    checkpoints.keep_newest(LocalFolder(tmp_path), 1)
    assert checkpoints.has_whole(LocalFolder(tmp_path))


def test_a_straggler_cannot_displace_a_newer_checkpoint(data, tmp_path):
    checkpoints.save(finish(start(data)), LocalFolder(tmp_path))
    straggler = start(data)
    for _ in range(3):
        straggler.advance(0)
        checkpoints.save(straggler, LocalFolder(tmp_path))
    checkpoints.restore(straggler, LocalFolder(tmp_path))
    assert straggler.progress.state == "completed"


def test_a_loss_that_is_not_finite_ends_the_training_at_once(data):
    training = finish(start(data, {"train.lr": 1e30, "train.warmup": "none"}))
    assert (training.progress.state, training.progress.step <= 3) == ("diverged", True)
    assert "1e+30" in training.progress.reason or "e+29" in training.progress.reason


def test_gradients_are_clipped(data):
    training, norms = start(data, {"train.clip": 0.01}), []
    training.optimizer.register_step_pre_hook(
        lambda *_: norms.append(
            torch.nn.utils.get_total_norm([p.grad for p in training.parameters])
        )
    )
    finish(training)
    assert float(max(norms)) == pytest.approx(0.01, rel=0.01)
    assert training.history[0].gradient_norm > 0.1


@pytest.mark.parametrize(("asked", "native"), [(True, True), (True, False), (False, True)])
def test_a_cpu_trains_in_bfloat16_if_asked_and_able_but_validates_in_full(
    data, monkeypatch, asked, native
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    training = start(
        data, {"model.name": "baseline", "train.steps": 1, "train.cpu_bfloat16": asked}
    )
    seen = set()
    training.reader.register_forward_hook(lambda reader, _, y: seen.add((reader.training, y.dtype)))
    finish(training)
    trained_in = torch.bfloat16 if asked and native else torch.float32
    assert seen == {(True, trained_in), (False, torch.float32)}


def test_threads_are_the_trials_own(data):
    before, seen = torch.get_num_threads(), set()
    training = start(data, {"train.steps": 1}, threads=3)
    training.reader.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    finish(training)
    assert (seen, torch.get_num_threads()) == ({3}, before)


def test_the_weight_average_forgets_the_initial_weights():
    layer = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(1000)
    average = WeightAverage(layer, 0.9999)
    for step in range(1, 101):
        layer.weight.fill_(step)
        average.update(step)
    assert 88 < float(average.reader.weight) < 92


def limited_to(rows, training):
    """As a device would that holds only this many examples."""

    def refuse(_reader, arguments):
        if len(arguments[0].context) > rows:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    training.reader.register_forward_pre_hook(refuse)
    return training


def test_a_batch_that_does_not_fit_is_split_and_keeps_its_meaning(data):
    changes = {
        "train.batch_size": 7,
        "train.steps": 10,
        "train.optimizer": "adadelta",
        "train.lr": 9,
    }
    whole, split = finish(start(data, changes)), finish(limited_to(2, start(data, changes)))
    assert (split.progress.state, split.progress.batch_parts) == ("completed", 4)
    torch.testing.assert_close(split.reader.state_dict(), whole.reader.state_dict())
    assert split.progress.evaluations[0].loss == pytest.approx(whole.progress.evaluations[0].loss)


def test_only_what_cannot_fit_at_all_is_out_of_memory(data):
    assert finish(limited_to(0, start(data))).progress.state == "out_of_memory"


def test_a_model_too_large_to_build_is_out_of_memory(data, tmp_path):
    (tmp_path / "trial.json").touch()
    config = BASE | {"model.trained_words": 10**14}
    job = Job(
        config=config, data=str(data.folder), rungs=[], folder=str(tmp_path), threads=1, gpus=0
    )
    assert [report.progress.state for report in reports(job)] == ["out_of_memory"]


def test_the_average_has_the_readers_running_statistics():
    reader = torch.nn.BatchNorm1d(1)
    average = WeightAverage(reader, 0.9)
    reader(torch.tensor([[4.0], [6.0]]))
    average.update(1)
    assert average.reader.running_mean.item() == pytest.approx(0.5)


def test_a_checkpoint_is_written_while_training_goes_on(data, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MAX_INTERVAL_SECONDS", 0)
    release, write = threading.Event(), LocalFolder.write

    def stalled(folder, name, content):
        assert name != "manifest.json" or release.wait(60)
        write(folder, name, content)

    monkeypatch.setattr(LocalFolder, "write", stalled)
    training, folder = start(data), LocalFolder(tmp_path)
    pieces = checkpoints.train_with_checkpoints(training, folder)
    for _ in range(5):
        next(pieces)
    assert (training.progress.step, checkpoints.has_whole(folder)) == (5, False)
    release.set()
    assert not any(pieces)
    restored = start(data)
    assert checkpoints.restore(restored, folder)
    assert restored.progress.state == "completed"


def test_a_checkpoint_that_cannot_be_written_is_an_error(data, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MAX_INTERVAL_SECONDS", 0)
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        list(checkpoints.train_with_checkpoints(start(data), LocalFolder(tmp_path / "file")))


def test_dropout_and_stochastic_depth_keep_a_blocks_mean():
    changes = {"model.name": "qanet", "model.dropout": 0.3, "model.survival": 0.5}
    block = TrialConfig.from_flat(BASE | changes).model.build(4).modelling.blocks[-1]
    torch.manual_seed(0)
    last = [block._weights(torch.ones(4, 10, 8))[-1] for _ in range(600)]
    kept = torch.stack([weight for weight in last if weight is not None])
    assert len(kept) / 600 == pytest.approx(0.5, abs=0.05)
    assert kept.unique().tolist() == pytest.approx([0, 1 / 0.35])
    assert float((kept == 0).float().mean()) == pytest.approx(0.3, abs=0.01)


def test_a_large_checkpoint_is_in_shards_that_are_all_checked(data, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_SHARD_BYTES", 4096)
    training, folder = start(data), LocalFolder(tmp_path)
    training.advance(0)
    checkpoints.save(training, folder)
    torch.testing.assert_close(checkpoints.read_newest(folder)[0], training.snapshot()[0])
    (shard,) = tmp_path.glob("*/state-2.safetensors")
    shard.write_bytes(shard.read_bytes()[:-4] + b"junk")
    assert not checkpoints.has_whole(folder)


def test_frozen_weights_are_not_stored_and_come_back(encoder):
    model = {"name": "pretrained", "hidden_size": None, "encoder": str(encoder), "frozen_blocks": 1}
    plan = make_plan(load_spec(tiny(model=model, train={"steps": 4, "weight_average": 0.9})))
    first, second = (Trainer(plan.spec.single(), plan.data) for _ in range(2))
    first.advance(0)
    tensors, state = first.snapshot()
    assert not [key for key in tensors if "embeddings" in key or "layer.0." in key]
    second.restore(tensors, state)
    weights = [finish(each).scored_reader.state_dict() for each in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("overflows", "state"), [({3, 9}, "completed"), (range(3, 99), "diverged")]
)
def test_a_float16_overflow_skips_the_step_unless_it_lasts(data, overflows, state):
    training = start(data)
    training.scaler = torch.amp.GradScaler("cpu")
    training.reader.register_forward_hook(
        lambda reader, _, logits: (
            logits * torch.inf if reader.training and training.progress.step in overflows else None
        )
    )
    assert finish(training).progress.state == state
    assert all(weight.isfinite().all() for weight in training.parameters)
