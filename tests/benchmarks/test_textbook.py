import numpy as np
import pytest
import torch

from benchmarks.support.textbook import textbook_reader, textbook_steps
from benchmarks.throughput import MODELS
from qa_models.data.batching.batches import make_batch
from trainables.state.config import TrialConfig
from trainables.training.train_step import initial_reader


@pytest.mark.parametrize("name", MODELS)
def test_the_peer_is_the_same_model_and_learns(data, name):
    raced = {"model.vector_match": True} | ({"model.narrow_flow": True} if name == "bidaf" else {})
    config = TrialConfig.from_flat(
        {"model.name": name, "train.batch_size": 8} | MODELS[name] | raced
    )
    ours = initial_reader(config, data)
    theirs = textbook_reader(ours)
    batch = make_batch(data.train, np.arange(0, 64, 8), np.zeros(8, int), 400, 64)
    real = batch.context_mask
    torch.testing.assert_close(theirs(batch)[real], ours(batch)[real], atol=1e-4, rtol=0)
    losses = np.fromiter(textbook_steps(theirs, config, data.train), float, 20)
    assert losses[-5:].mean() < losses[0] - 1
