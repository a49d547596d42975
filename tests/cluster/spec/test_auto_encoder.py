"""`model.encoder: auto`, with tiny models in the place of the Hub's."""

import shutil
from pathlib import Path

import pytest
import transformers

import qatune
from cluster.spec.auto_encoder import ENGLISH, MULTILINGUAL
from cluster.spec.spec import load_spec
from qa_models.data.files import base_models, hub
from qa_models.errors import InputError

ROBERTA, MINILM, DISTILBERT = ENGLISH
DATA = {"data.train": "synthetic:train:60"}


@pytest.fixture(scope="module")
def answering(encoder, tmp_path_factory):
    folder = shutil.copytree(encoder, tmp_path_factory.mktemp("answering") / "model")
    with base_models.quiet_transformers():
        transformers.AutoModelForQuestionAnswering.from_pretrained(encoder).save_pretrained(folder)
    return Path(folder)


class Hub:
    def __init__(self, folder):
        self.folder, self.downloaded, self.lacks = folder, [], set()

    def download(self, name, _patterns):
        if name in self.lacks:
            raise InputError(f"{name}: could not be downloaded.")
        self.downloaded.append(name)
        return self.folder


@pytest.fixture
def the_hub(answering, monkeypatch):
    found = Hub(answering)
    monkeypatch.setattr(hub, "download_model", found.download)
    base_models._download.cache_clear()
    yield found
    base_models._download.cache_clear()


def test_english_data_downloads_only_the_english_models(the_hub):
    assert load_spec("own-data", DATA).plain()["model"]["encoder"] == {"choice": list(ENGLISH)}
    assert the_hub.downloaded == list(ENGLISH)


def test_other_languages_get_the_multilingual_ones_without_a_warning(the_hub):
    rows = [
        {
            "question": f"Wann öffnete Mühle {n}?",
            "context": f"Mühle {n} öffnete 1851.",
            "answer": "1851",
        }
        for n in range(30)
    ]
    plan = qatune.check("own-data", {"data.train": rows})
    assert the_hub.downloaded == [*MULTILINGUAL, ROBERTA]
    assert not any("knows only English" in note for note in plan.notes)


def test_a_model_over_the_limit_is_not_downloaded(the_hub):
    spec = load_spec("own-data", DATA | {"search.limits.parameters": 70_000_000})
    assert the_hub.downloaded == [MINILM, DISTILBERT]
    assert spec.starts() == [MINILM, DISTILBERT]


def test_auto_may_be_one_of_a_choice(the_hub):
    spec = load_spec("own-data", DATA | {"model.encoder": {"choice": ["a/b", "auto", MINILM]}})
    assert spec.plain()["model"]["encoder"] == {"choice": ["a/b", *ENGLISH]}


def test_with_no_model_to_be_had_the_error_gives_each_cause(the_hub):
    the_hub.lacks = set(ENGLISH)
    with pytest.raises(qatune.SpecError, match=f"none of the models can be had. {ROBERTA}: could"):
        load_spec("own-data", DATA)


def test_a_search_goes_on_without_a_model_and_resumes_once_that_is_back(
    the_hub, tmp_path, without_ray
):
    the_hub.lacks, run = {MINILM}, tmp_path / "run"
    assert any(MINILM in note for note in qatune.check("own-data", DATA).notes)
    first = qatune.search("own-data", run, DATA | {"search.trials": 1}).winner
    usual = {"train.lr": 3e-5, "train.epochs": 2, "model.frozen_blocks": 0, "model.layer_decay": 1}
    assert first.proposer == "baseline"
    assert usual.items() <= first.config.items()
    the_hub.lacks = set()
    resumed = qatune.search("own-data", run, DATA | {"search.trials": 2}, resume=True)
    assert {trial.config["model.encoder"] for trial in resumed.trials} == {ROBERTA, DISTILBERT}

    saved = qatune.retrain(run, refit=False).folder
    further = load_spec("own-data", DATA | {"train.init_from": str(saved)})
    assert further.starts() == [str(saved)]
