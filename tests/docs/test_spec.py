"""A spec has the keys, defaults and presets that docs/spec.md and docs/models.md show."""

import re
import shutil

import pytest
import yaml

import qatune
from tests.support.paths import ROOT

DOCS = ROOT / "docs"
DATA = {"train": "synthetic:train:300"}


def spec_for(section, stored):
    """`section` is such as `train`, or `model qanet` for the settings of one reader."""
    model = {"name": section.partition(" ")[2] or "bidaf"}
    if model["name"] == "pretrained":
        model["encoder"] = str(stored / "pretrained")
    return {"data": DATA, "model": model}


def settings(spec, changes=()):
    """Every setting under its dotted key, as a search would use it."""
    plan = qatune.check(spec, changes)
    plain = plan.spec.plain()
    others = ("data", "search", "resources", "retrain")
    return plan.sample(1)[0] | {f"{s}.{key}": v for s in others for key, v in plain[s].items()}


def table(page, heading):
    """The cells of the first table under a heading, without its header."""
    section = (DOCS / page).read_text().partition(f"## {heading}\n")[2]
    rows = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].splitlines()[2:]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


@pytest.mark.parametrize(
    ("section", "page", "heading", "column"),
    [
        ("data", "spec.md", "`data`", 1),
        ("search", "spec.md", "`search`", 1),
        ("resources", "spec.md", "`resources` and `retrain`", 1),
        ("train", "models.md", "`train`", 1),
        ("model bidaf", "models.md", "All readers", 1),
        ("model qanet", "models.md", "`qanet` and `transformer`", 1),
        ("model transformer", "models.md", "`qanet` and `transformer`", 2),
    ],
)
def test_the_documented_keys_and_defaults(section, page, heading, column, stored):
    found, prefix, documented = settings(spec_for(section, stored)), section.split()[0], {}
    for row in table(page, heading):
        keys = [f"{prefix}.{key}" for key in re.findall(r"`(\w+)`", row[0]) if row[column]]
        assert set(keys) <= found.keys()
        # A default that is explained in words is left to the tests of its feature.
        if re.fullmatch(r"((`[a-z_]+`|true|false|[\d.e-]+)(, |$))+", row[column]):
            values = row[column].replace("`", "").replace("1e", "1.0e").split(", ")
            documented |= dict(zip(keys, map(yaml.safe_load, values), strict=True))
    assert documented and {key: found[key] for key in documented} == documented


@pytest.mark.parametrize(
    ("key", "given", "meant"),
    [
        ("search.time", "90s", 90),
        ("search.time", "1h30m", 5400),
        ("search.time", "1.5d", 129_600),
        ("search.scheduler", "null", "none"),
        ("search.first", "[{train.lr: 3e-3}]", [{"train.lr": 0.003}]),
        ("search.reference", "{model.hidden_size: 8}", {"model.hidden_size": 8}),
        ("data.validation", "synthetic:other:30", "synthetic:other:30"),
        ("data.test", "synthetic:test:30", "synthetic:test:30"),
        ("train.examples", "10_000", 10_000),
    ],
)
def test_values_that_are_written_out(key, given, meant, stored):
    assert settings(spec_for("train", stored), [f"{key}={given}"])[key] == meant


def test_values_that_are_paths(stored, tmp_path):
    (tmp_path / "vectors.txt").write_text("the 0.1 0.2\nmill 0.3 0.4\n")
    paths = {"data.vectors": tmp_path / "vectors.txt", "search.start_from": stored / "format-1"}
    given = {key: str(path) for key, path in paths.items()}
    assert settings(spec_for("train", stored), given).items() >= given.items()

    saved = str(stored / "format-1/best")
    found = settings({"name": "again", "data": DATA, "train": {"init_from": saved}})
    expected = {"train.init_from": saved, "model.hidden_size": 6, "train.lr": 5e-4}
    assert found.items() >= expected.items()


def test_the_default_encoder_and_its_rate(stored, tmp_path, monkeypatch):
    # A folder of the encoder's name stands in for the download.
    shutil.copytree(stored / "pretrained", tmp_path / "FacebookAI/roberta-base")
    monkeypatch.chdir(tmp_path)
    found = settings({"data": DATA, "model": {"name": "pretrained"}})
    assert (found["model.encoder"], found["train.lr"]) == ("FacebookAI/roberta-base", 5e-5)


def test_the_distributions():
    branches = [{"name": "bidaf", "hops": {"int": [1, 2]}}, {"name": "qanet"}]
    model = {"one_of": branches, "hidden_size": {"choice": [8, 16]}}
    train = {"lr": {"log": [1e-4, 1e-2]}, "beta1": {"uniform": [0.8, 0.9]}}
    train["batch_size"] = {"log_int": [2, 4]}
    drawn = qatune.check({"data": DATA, "model": model, "train": train}).sample(40)
    values = {key: {config.get(key) for config in drawn} for config in drawn for key in config}
    assert values["model.name"] == {"bidaf", "qanet"}
    assert values["model.hops"] == {None, 1, 2}
    assert values["model.hidden_size"] == {8, 16}
    assert values["train.batch_size"] == {2, 3, 4}
    assert 1e-4 <= min(values["train.lr"]) < max(values["train.lr"]) <= 1e-2
    assert 0.8 <= min(values["train.beta1"]) < max(values["train.beta1"]) <= 0.9


PRESETS = [name for row in table("spec.md", "Presets") for name in re.findall("`(.*?)`", row[0])]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_documented_preset_is_there(preset):
    small = {"data": DATA, "model": {"name": "bidaf"}, "train": {}, "search": {}}
    assert qatune.check(preset, small).spec.name == preset
