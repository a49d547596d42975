"""Sizes and counts past a stated limit are refused, before anything is allocated for them."""

import json
import shutil

import pytest

import qatune
from cluster.backends.preflight import checkpoint_bytes
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models.errors import InputError
from qa_models.readers.registry import READERS
from search_spaces import SpecError
from tests.support.commands import tiny
from tests.support.paths import STORED
from trainables.state.config import TrainConfig

HUGE = 10**15
# Their cost does not grow with them, or another setting bounds them.
FREE = {"heads", "stride", "seed", "warmup_steps"}
COUNTS = [
    (name, f"{section}.{key}")
    for name, section, kind in [
        *((name, "model", kind) for name, kind in READERS.items()),
        ("bidaf", "train", TrainConfig),
    ]
    for key, field in kind.model_fields.items()
    if field.annotation in (int, int | None) and key not in FREE
]


@pytest.mark.parametrize(("name", "key"), [*COUNTS, ("bidaf", "search.seeds")])
def test_every_count_has_a_limit(name, key):
    with pytest.raises(SpecError, match=f"{key} should be less than or equal to"):
        load_spec(tiny(), {"model": {"name": name}, key: HUGE})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["model.hidden_size={log_int: [8, 20000]}"], "less than or equal to 16384"),
        (["model.hidden_size=16000"], "parameters, over the limit of 1,000,000,000"),
        (["model.hidden_size={int: [8, 16000]}"], "parameters, over the limit"),
        (["search.first=[{model.hidden_size: 16000}]"], "search.first.*over the limit"),
        (
            ["model={name: qanet, hidden_size: {choice: [8, 2048]}, blocks: {int: [1, 40]}}"],
            "a qanet in this spec has",
        ),
        (["resources.gpus=1e9"], "at most 1,024"),
        (["train.epochs=1e308"], "less than or equal to 1000000"),
    ],
)
def test_a_space_is_held_to_its_largest_config(changes, message):
    with pytest.raises(SpecError, match=message):
        load_spec(tiny(), changes)


def test_a_reader_the_size_of_bert_large_is_within_the_limits():
    model = {"name": "transformer", "hidden_size": 1024, "blocks": 24, "feedforward": 4}
    assert load_spec(tiny(model=model)).single().model.blocks == 24


def edited(source, tmp_path, file, change):
    folder = shutil.copytree(source, tmp_path / "model")
    content = json.loads((folder / file).read_text())
    content.get("model", content).update(change)
    (folder / file).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("width", "message"),
    [(10**6, "hidden_size should be less"), (16000, "over the limit"), (2000, "hold only")],
)
def test_a_model_json_cannot_ask_for_more(tmp_path, width, message):
    folder = edited(STORED / "format-1/best", tmp_path, "model.json", {"hidden_size": width})
    with pytest.raises(InputError, match=f"model.json: .*{message}"):
        qatune.load_model(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_size": 10**6}, "over the limit of 16,384"),
        ({"num_hidden_layers": 10**9}, "over the limit of 128"),
        ({"num_labels": 10**10}, "over the limit"),
        ({"intermediate_size": 10**10}, "over the limit of 16,000,000,000"),
        ({"vocab_size": 10**7}, "hold only"),
    ],
)
def test_an_encoders_config_cannot_ask_for_more(encoder, tmp_path, change, message):
    folder = edited(encoder, tmp_path, "config.json", change)
    with pytest.raises(SpecError, match=f"config.json: .*{message}"):
        load_spec(tiny(), {"model": {"name": "pretrained", "encoder": str(folder)}})


@pytest.mark.parametrize("flag", ["top", "seeds"])
def test_retrain_refuses_too_many_trainings(tmp_path, flag):
    run = shutil.copytree(STORED / "format-1", tmp_path / "run")
    with pytest.raises(InputError, match=f"--{flag} 101: is over the limit of 100"):
        qatune.retrain(run, **{flag: 101})


def test_too_many_answers_and_samples_are_refused():
    model = qatune.load_model(STORED / "format-1/best")
    with pytest.raises(InputError, match="over the limit of 10,000"):
        model.answer("Who?", "She did.", top_k=HUGE)
    with pytest.raises(InputError, match="over the limit of 10,000"):
        make_plan(load_spec(tiny())).sample(HUGE)


def test_a_ceiling_of_trials_beside_a_time_needs_no_disk():
    spec = tiny(train={"lr": {"log": [1e-3, 1e-2]}}, search={"time": "1m"})
    by_time, both = (make_plan(load_spec(spec, more)) for more in ([], ["search.trials=1e9"]))
    assert both.spec.search.trials == 10**9
    assert checkpoint_bytes(both, 2) == checkpoint_bytes(by_time, 2)


def test_every_seed_may_be_searched():
    assert load_spec(tiny(train={"seed": {"int": [0, 2**63 - 1]}})).space.size() == 2**63
