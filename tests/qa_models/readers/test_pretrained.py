import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import qatune
from cluster.spec.spec import load_spec
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples import synthetic
from qa_models.data.examples.questions import Question
from qa_models.data.tokenization.subwords import PretrainedTokenizer
from qa_models.inference.answers import context_logits
from qa_models.readers.pretrained import PretrainedConfig
from tests.support.commands import qatune as run_command
from tests.support.commands import qatune_json, spec_file, tiny
from tests.support.encoders import FAMILIES, save_encoder
from tests.support.unsupervised import trials_in_this_process

USERS_ENVIRONMENT = dict(os.environ)  # before the fixtures take it offline
QUESTIONS = synthetic.read("synthetic:other:6")


def spec(encoder, train=(), **model):
    model = {"name": "pretrained", "encoder": encoder, "hidden_size": None} | model
    return tiny(model=model, train={"steps": 3, "lr": 1e-3} | dict(train))


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", *FAMILIES])
def test_transformers_loads_the_model_and_gives_the_same_logits(tmp_path, kind):
    encoder = save_encoder(tmp_path / "encoder", kind, blocks=3)
    folder = qatune.train(spec(encoder, blocks=2), tmp_path / "model").folder
    pieces = PretrainedTokenizer(Path(encoder)).split(QUESTIONS[0].context)
    shutil.rmtree(encoder)
    ours = qatune.load_model(folder)
    assert ours.vocabulary.split(QUESTIONS[0].context) == pieces
    theirs = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert theirs.config.num_hidden_layers == 2
    corpus = Corpus.of(QUESTIONS, ours.vocabulary)
    for index, logits in context_logits(ours.reader, ours.config, corpus):
        pair = tokenizer(QUESTIONS[index].question, QUESTIONS[index].context, return_tensors="pt")
        output = theirs(**pair)
        expected = torch.stack([output.start_logits[0], output.end_logits[0]], 1).detach()
        inside = torch.tensor([text == 1 for text in pair.sequence_ids()])
        expected = expected[inside] - expected[~inside].logsumexp(0)
        np.testing.assert_allclose(logits, expected, atol=1e-4)

    (folder / "model.json").unlink()  # which leaves a model of transformers' own
    assert qatune.load_model(folder).answer_all(QUESTIONS)[0].score == pytest.approx(
        ours.answer_all(QUESTIONS)[0].score
    )


def test_frozen_blocks_stay_and_the_others_move(encoder, tmp_path):
    folder = qatune.train(spec(encoder, frozen_blocks=1), tmp_path / "model").folder
    before, after = (load_file(Path(each) / "model.safetensors") for each in (encoder, folder))
    kept = {k: torch.equal(v, after[f"bert.{k}"]) for k, v in before.items() if "pooler" not in k}
    assert {key for key, same in kept.items() if not same} <= {k for k in kept if "layer.1." in k}
    assert not kept["encoder.layer.1.output.dense.weight"]


def test_each_block_has_a_lower_rate_than_the_next(encoder):
    reader = PretrainedConfig(encoder=encoder, layer_decay=0.5).build(0)
    scales = {p: group["lr_scale"] for group in reader.parameter_groups() for p in group["params"]}
    network = reader.network
    parts = [network.bert.embeddings, *network.bert.encoder.layer, network.qa_outputs]
    found = [{scales[p] for p in part.parameters()} for part in parts]
    assert found == [{0.125}, {0.25}, {0.5}, {1}]


def test_special_tokens_and_surrogates_in_a_context_are_text(encoder):

    subwords = PretrainedTokenizer(Path(encoder))
    corpus = Corpus.of([Question("", "Who?", "a [SEP] \ud83d b")], subwords)
    assert 3 not in corpus.tokens.words
    assert corpus.tokens.offsets[corpus.tokens.contexts[0, 1] - 1].tolist() == [10, 11]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"blocks": 3}, "model.blocks: .* has only 2 blocks"),
        ({"blocks": 1, "frozen_blocks": 2}, "2 blocks cannot be frozen when 1 are kept"),
        ({"window": 500}, "model.window: .* may add up to 498"),
        ({"encoder": "./gone"}, "model.encoder: .*gone: no such folder"),
        ({"encoder": "nobody/nothing"}, "could not be downloaded .* give its folder"),
    ],
)
def test_what_an_encoder_cannot_do_is_refused(encoder, model, message):
    with pytest.raises(qatune.SpecError, match=message):
        load_spec(spec(**{"encoder": encoder} | model))


def test_a_pickled_encoder_is_refused(encoder, tmp_path):
    copy = shutil.copytree(encoder, tmp_path / "copy")
    (copy / "model.safetensors").rename(copy / "pytorch_model.bin")
    with pytest.raises(qatune.SpecError, match="loads no pickle"):
        load_spec(spec(str(copy)))


def test_without_transformers_it_says_what_to_install(encoder, tmp_path):
    path = spec_file(tmp_path, spec(encoder))
    assert (
        "qatune[pretrained]"
        in run_command("check", path, status=2, without=["transformers"]).stderr
    )


def test_the_default_rate_suits_an_encoder(encoder):
    assert load_spec(spec(encoder, {"lr": None})).single().train.lr == 5e-5


@pytest.mark.slow
def test_a_search_across_tokenizers_never_compares_losses(encoder, tmp_path):
    models = [{"name": "bidaf", "hidden_size": 8}, {"name": "pretrained", "encoder": encoder}]
    mixed = tiny(train={"steps": 9, "lr": 3e-3}, search={"trials": 2}) | {
        "model": {"one_of": models}
    }
    with pytest.raises(qatune.SpecError, match="losses do not compare across tokenizers"):
        load_spec(mixed, ["search.rung_metric=loss"])
    with trials_in_this_process():
        run = qatune.search(mixed, tmp_path / "run")
    assert run.record.info.spec["search"]["rung_metric"] == "f1"
    assert {t.config["model.name"] for t in run.trials if t.evaluations} == {"bidaf", "pretrained"}
    result = qatune.retrain(tmp_path / "run", ["resources.cpus=2"], top=2)
    assert result.details["comparisons"][0]["against"] == "runner-up"
    assert qatune.load_model(result.folder).answer("Who?", "Ada").answer


@pytest.mark.slow
def test_a_real_model_from_the_hub_answers():
    context = "The mill opened in 1851. Its bridge was designed by Ada Finch, a year later."
    line = [
        "predict",
        "hf://distilbert/distilbert-base-cased-distilled-squad",
        "--context",
        context,
    ]
    try:
        found = qatune_json(*line, "--question", "Who designed the bridge?", env=USERS_ENVIRONMENT)
    except AssertionError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("the model is not in the Hugging Face cache, and cannot be downloaded")
    assert (found["answer"], found["start"]) == ("Ada Finch", 52)
