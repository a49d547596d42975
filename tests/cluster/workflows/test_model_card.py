import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

import qatune
from qa_models.data.files import base_models, hub
from tests.support.commands import tiny


@pytest.fixture
def trained(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "download_model", lambda name, _: {"an/encoder": Path(encoder)}[name])
    spec = tiny(train={"steps": 2}) | {
        "model": {"name": "pretrained", "encoder": "hf://an/encoder"}
    }
    yield qatune.train(spec, tmp_path / "model")
    base_models._download.cache_clear()


def test_the_hub_reads_the_card_and_its_snippet_runs(trained, capsys):
    card = ModelCard.load(trained.folder / "README.md")
    data = card.data
    assert (data.pipeline_tag, data.base_model) == ("question-answering", "an/encoder")
    assert data.language == "en"
    scores = {each.metric_type: each.metric_value for each in data.eval_results}
    assert scores["f1"] == round(trained.test["f1"], 2)
    assert "| `train.lr` | 0.02 |" in card.text
    snippet = re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1]
    exec(snippet.replace("THIS_FOLDER", str(trained.folder)))
    assert capsys.readouterr().out.strip() in "The mill opened in 1851."
    assert len(repr(trained).splitlines()) == 3


def test_the_threshold_is_saved_for_transformers(trained):
    model = qatune.load_model(trained.folder)
    saved = (json.loads(replace(model, threshold=t).files()["config.json"]) for t in (1.5, None))
    assert [each.get("null_score_diff_threshold") for each in saved] == [-1.5, None]


def test_a_hub_name_needs_no_prefix_unless_it_could_be_a_path(trained, tmp_path, monkeypatch):
    for name in ("model.json", "seen.json"):
        (trained.folder / name).unlink()
    monkeypatch.setattr(hub, "download_model", lambda *_: trained.folder)
    monkeypatch.chdir(tmp_path)
    assert qatune.load_model("owner/name").source == "owner/name"
    (tmp_path / "owner").mkdir()
    with pytest.raises(qatune.InputError, match="no such model folder"):
        qatune.load_model("owner/name")
