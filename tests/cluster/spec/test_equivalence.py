"""Two configs have one identity exactly if training them gives the same result."""

import itertools
from collections import defaultdict

import pytest
import torch

from cluster.spec.equivalence import Equivalence
from cluster.spec.settings import Resources
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import PreparedData, prepare
from trainables.optim.schedules import Schedule
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer

BASE = {"name": "bidaf", "hidden_size": 4, "steps": 4, "batch_size": 2, "lr": 0.02}
BARE = {"name": "transformer", "blocks": 0, "modelling_blocks": 0, "heads": 2}
ENCODER = {"name": "pretrained", "hidden_size": None}
BLOCK = {"heads": 1, "feedforward": 3, "activation": "gelu", "skips": True, "survival": 0.5}

# The settings of both, and those that only the second has.
SAME = [
    ({"warmup_steps": 0}, {"warmup": "exponential", "warmup_start": 0.5}),
    ({"warmup_steps": 1, "decay": "inverse_sqrt"}, {"warmup": "none"}),
    ({"warmup_share": 0.45}, {"warmup_share": None, "warmup_steps": 2}),
    ({}, {"steps": None, "examples": 7}),
    ({}, {"decay": "wsd", "decay_share": 1.0}),
    ({}, {"rho": 0.5, "decay_share": 0.7, "compile": False, "stop_on_collapse": False}),
    ({"optimizer": "adadelta"}, {"beta1": 0.5, "beta2": 0.5}),
    ({"weight_decay": 0}, {"optimizer": "adam"}),
    ({"name": "baseline"}, {"optimizer": "muon"}),
    ({"dropout": 0.2}, {"window": 200, "stride": 7, "max_question": 20}),
    ({"window": 20}, {"stride": 10}),
    ({"max_answer": 200}, {"max_answer": 300, "char_size": 3, "char_kernel": 2}),
    (BARE, BLOCK | {"convolutions": 1, "kernel": 3, "positions": "rotary", "cross_blocks": 2}),
    (BARE | {"join": "multihead"}, {"convolutions": 1, "positions": "none"}),
    (BARE | {"join": "stacked", "positions": "none"}, {"positions": "sinusoidal"}),
    (BARE | {"norm": "post"}, {"shared_encoder": False}),
    ({"name": "qanet", "blocks": 1, "positions": "none"}, {"positions": "rotary"}),
    (ENCODER, {"blocks": 2, "dropout": 0.1, "window": 300}),
    (ENCODER | {"frozen_blocks": 2}, {"layer_decay": 0.5}),
]
DIFFERENT = [
    ({"warmup_steps": 2}, {"warmup": "exponential"}),
    ({"warmup_steps": 0}, {"warmup_steps": 1}),
    ({}, {"optimizer": "adam"}),
    ({"hidden_size": 8}, {"optimizer": "muon"}),
    ({}, {"window": 20}),
    ({"window": 20}, {"stride": 15}),
    ({}, {"max_question": 3}),
    (BARE, {"shared_encoder": False}),
    (BARE, {"norm": "post"}),
    (BARE | {"join": "multihead"}, {"heads": 1}),
    (BARE | {"join": "stacked"}, {"positions": "none"}),
    ({"name": "qanet", "blocks": 1, "heads": 2, "positions": "none"}, {"positions": "rotary"}),
    (ENCODER, {"dropout": 0.0}),
    (ENCODER | {"frozen_blocks": 1}, {"layer_decay": 0.5}),
]


@pytest.fixture(scope="module")
def small(encoder):
    return prepare(DataConfig(train="synthetic:train:60", validation=0.2), [encoder])


def config_of(settings, encoder=None):
    given = {key: value for key, value in (BASE | settings).items() if value is not None}
    given |= {"encoder": encoder} if given["name"] == "pretrained" else {}
    train = TrialConfig.from_flat({"model.name": "bidaf"}).train.model_dump()
    return TrialConfig.from_flat(
        {f"{'train' if key in train else 'model'}.{key}": value for key, value in given.items()}
    )


def result(config, data):
    trainer = Trainer(config, data, gpu=False)
    trainer.progress.latency_ms = 1  # so that it is not measured
    trainer.advance()
    (scores,) = trainer.progress.evaluations
    weights = torch.cat([each.flatten() for each in trainer.scored_reader.parameters()])
    return weights.tolist(), scores.loss, scores.f1


@pytest.mark.parametrize(
    ("shared", "changes", "is_same"),
    [(*pair, True) for pair in SAME] + [(*pair, False) for pair in DIFFERENT],
)
def test_identities_agree_where_weights_and_scores_do(small, encoder, shared, changes, is_same):
    first, second = config_of(shared, encoder), config_of(shared | changes, encoder)
    identity = Equivalence(small, Resources()).identity
    assert (identity(first) == identity(second)) is is_same
    assert (result(first, small) == result(second, small)) is is_same


def test_limits_merge_from_the_longest_text_on(small):
    parts = small.train.tokens, small.validation.tokens
    context = max(int(part.contexts[:, 1].max()) for part in parts)
    question = max(int(part.questions[:, 1].max()) for part in parts)
    identity, usual = Equivalence(small, Resources()).identity, config_of({"dropout": 0.2})
    tight = {"dropout": 0.2, "window": context, "max_question": question}
    assert identity(config_of(tight)) == identity(usual)
    assert result(config_of(tight), small) == result(usual, small)
    for key in ("window", "max_question"):
        assert identity(config_of(tight | {key: tight[key] - 1})) != identity(usual)


def test_strides_merge_once_two_windows_cover_each_context(small):
    window = int(small.validation.tokens.contexts[:, 1].max()) - 5
    short, enough, long = (config_of({"window": window, "stride": n}) for n in (4, 5, 9))
    identity = Equivalence(small, Resources()).identity
    assert identity(short) != identity(enough) == identity(long)
    assert result(enough, small) == result(long, small)


def test_an_encoder_s_limits_count_its_own_tokens(small, encoder):
    words, tokens = (
        int(PreparedData(small.folder, start).train.tokens.contexts[:, 1].max())
        for start in ("", encoder)
    )
    identity = Equivalence(small, Resources()).identity
    assert words < tokens
    cut, whole = (config_of(ENCODER | {"window": n}, encoder) for n in (tokens - 1, 384))
    assert identity(cut) != identity(whole)


def test_the_device_decides_whether_cpu_bfloat16_is_read(small):
    for gpus, count in ((0, 2), (1, 1)):
        identity = Equivalence(small, Resources(gpus=gpus)).identity
        assert len({identity(config_of({"cpu_bfloat16": on})) for on in (True, False)}) == count


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_schedules_with_one_identity_have_the_same_rates(small, steps):
    options = {
        "warmup": ["none", "linear", "exponential", "logarithmic"],
        "warmup_steps": sorted({0, 1, min(3, steps), steps - 1, steps}),
        "warmup_start": [0.01, 1.0],
        "decay": ["constant", "linear", "cosine", "inverse_sqrt", "wsd", "noam"],
        "decay_share": [0.1, 0.4, 0.9, 1.0],
    }
    identity, rates = Equivalence(small, Resources()).identity, defaultdict(set)
    for row in itertools.product(*options.values()):
        if not {"none", "noam"} <= set(row):
            config = config_of(dict(zip(options, row, strict=True)) | {"steps": steps})
            schedule = Schedule(config.train, steps, 4)
            rates[identity(config)].add(tuple(map(schedule.rate, range(1, steps + 1))))
    assert {len(each) for each in rates.values()} == {1}
