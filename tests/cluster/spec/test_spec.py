import re

import pytest

import qatune
from cluster.spec.spec import load_spec
from search_spaces import SpecError
from search_spaces.yaml_io import presets
from tests.support.encoders import stand_in

SPEC = """\
data:
  train: synthetic:train:600
model:
  one_of:
    - name: bidaf
    - name: qanet
      hidden_size: {choice: [32, 48]}
      heads: {choice: [2, 3]}
train:
  steps: 100
  lr: {log: [1e-4, 3e-2]}
search:
  trials: 5
"""


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(old="", new=""):
        (tmp_path / "s.yaml").write_text(SPEC.replace(old, new))
        return "s.yaml"

    return write


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  steps", "  warmup_step: 5\n  steps", "10: train.warmup_step is not a setting. Did you"),
        ("  lr:", "  learning_rate:", "11: train.learning_rate is not a setting. Did you mean lr?"),
        ("search:", "serach:", "12: serach is not a section of a spec. Did you mean search?"),
        ("[2, 3]", "[5, 7]", "8: model.heads: none of [5, 7] divides any hidden_size in [32, 48]"),
        ("name: bidaf", "name: bidaff", "5: model.name bidaff is not a model. Did you mean bidaf?"),
        ("name: bidaf", "{name: bidaf, heads: 2}", "5: model.heads is not a setting of bidaf"),
        ("[1e-4, 3e-2]", "[3e-2, 1e-4]", "11: train.lr: the range [0.03, 0.0001] is empty"),
        ("log: [1e-4,", "uniform: [0,", "11: train.lr should be greater than 0"),
        ("  lr", "  warmup_steps: 101\n  lr", "11: train.warmup_steps: a warm-up of 101 steps is"),
        ("  lr", "  warmup_steps: {int: [1, 500]}\n  lr", "11: train.warmup_steps: a warm-up of"),
        (
            "  lr",
            "  warmup: lineer\n  lr",
            "11: train.warmup cannot be lineer. Did you mean linear",
        ),
        ("  lr", "  epochs: 1\n  lr", "11: train.epochs: give only one of steps and epochs"),
        ("  lr", "  batch_size: {choice: [8, 16]}\n  lr", "10: train.steps cannot be used while"),
        ("steps: 100", "steps: {choice: [9, null]}", "10: train.steps is given for only some"),
        ("trials: 5", "time: soon", "13: search.time must be a time above 0"),
        ("trials: 5", "sampler: grid", "11: train.lr: a grid cannot list the range"),
        (
            "trials: 5",
            "first: [{train.lrr: 1}]",
            "13: train.lrr is not a setting. Did you mean lr?",
        ),
        ("trials: 5", "first: [{train.steps: 9}]", "13: train.steps is the same for every trial"),
        ("trials: 5", "grace: 500", "13: search.grace of 500 is longer than a trial"),
        ("steps: 100", "epochs: 1\n  warmup_steps: 50", "11: train.warmup_steps: a warm-up of 50"),
    ],
)
def test_mistakes_are_refused_with_their_line(spec, old, new, message):
    with pytest.raises(SpecError, match=re.escape(f"s.yaml:{message}")):
        qatune.check(spec(old, new))


def test_samples_are_valid_and_distinct(spec):
    samples = qatune.check(spec(), ["train.lr=3e-4"]).sample(50)
    pairs = sorted((s["model.hidden_size"], s.get("model.heads", 0)) for s in samples)
    assert pairs == [(32, 2), (48, 2), (48, 3), (64, 0)]
    assert {sample["train.lr"] for sample in samples} == {3e-4}


def test_set_reaches_the_branches_that_have_the_key(spec):
    samples = qatune.check(spec(), ["model.heads=4", "model.hidden_size=16"]).sample(20)
    assert {(s["model.hidden_size"], s.get("model.heads")) for s in samples} == {
        (16, None),
        (16, 4),
    }


def test_set_picks_a_branch_and_replaces_a_rival(spec):
    samples = qatune.check(spec(), ["model.name=qanet", "train.epochs=2"]).sample(9)
    assert {(s["model.name"], s["train.steps"], s["train.epochs"]) for s in samples} == {
        ("qanet", None, 2)
    }


def test_paths_count_from_the_file_or_with_set_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/s.yaml").write_text(SPEC.replace("synthetic:train:600", "my train.json"))
    monkeypatch.chdir(tmp_path)
    data = load_spec("specs/s.yaml", ["data.test=dev #1.json"]).data
    assert (data.train, data.test) == (f"{tmp_path}/specs/my train.json", f"{tmp_path}/dev #1.json")


@pytest.mark.parametrize("preset", presets())
def test_a_stored_spec_loads_as_itself(preset, deep_encoder):
    stored = load_spec(preset, ["data.train=mine.csv", *stand_in(preset, deep_encoder)]).plain()
    assert load_spec(stored).plain() == stored


@pytest.mark.parametrize(
    ("changes", "rungs"),
    [
        ([], [356, 1067, 3200]),
        (["train.steps={int: [9, 100]}"], [32, 96, 3200]),
        (["search.grace=10"], [320, 960, 3200]),
        (["search.grace=0.25", "search.reduction=2"], [800, 1600, 3200]),
    ],
)
def test_rungs_are_in_examples(spec, changes, rungs):
    assert qatune.check(spec(), changes).rungs == rungs
