"""Checkpoints as other people's training code leaves them load right, or are refused by name."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import qatune
from cluster.spec.spec import load_spec
from qa_models.readers.pretrained import PretrainedConfig
from tests.qa_models.readers.test_pretrained import spec

ASKED = "Who built the mill?", "The mill was built by Ada Finch in 1851."
QUERY = "bert.encoder.layer.0.attention.self.query"


@pytest.fixture
def saved(inputs):
    return inputs.parent / "stored/pretrained"


@pytest.fixture
def rewritten(saved, tmp_path):
    def write(change, name="copy", ignore=("model.json",)):
        folder = shutil.copytree(saved, tmp_path / name, ignore=shutil.ignore_patterns(*ignore))
        save_file(change(load_file(saved / "model.safetensors")), folder / "model.safetensors")
        return folder

    return write


def renamed(rename):
    return lambda weights: {rename(key): value for key, value in weights.items()}


def without(part):
    return lambda weights: {key: value for key, value in weights.items() if part not in key}


def two_models(weights):
    roles = ("student", "teacher")
    return {f"{role}.{key}": value.clone() for role in roles for key, value in weights.items()}


@pytest.mark.parametrize(
    "rename",
    [
        "_orig_mod.{}".format,
        "module.model.{}".format,
        "base_model.model.{}".format,
        lambda key: key.replace("layer.0.", "layer.0._checkpoint_wrapped_module."),
        lambda key: "net." + key.replace("bert.", "backbone."),
    ],
)
def test_a_wrappers_prefix_is_removed(rename, saved, rewritten):
    model = qatune.load_model(rewritten(renamed(rename)))
    assert model.answer(*ASKED).score == qatune.load_model(saved).answer(*ASKED).score
    assert b"bert.embeddings.word_embeddings.weight" in model.files()["model.safetensors"]


def test_shards_are_unwrapped_too(saved, rewritten):
    folder = rewritten(renamed("module.{}".format))
    weights = load_file(folder / "model.safetensors")
    shards = {key: f"part-{number % 2}.safetensors" for number, key in enumerate(weights)}
    for shard in set(shards.values()):
        save_file({k: v for k, v in weights.items() if shards[k] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "model.safetensors").unlink()
    found, wanted = (qatune.load_model(each).answer(*ASKED) for each in (folder, saved))
    assert found.score == wanted.score


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (without("position_embeddings"), "lacks the weights bert.embeddings.position_embeddings"),
        (without("layer.0."), r"lacks the weights bert.encoder.layer.0.* and 14 more"),
        (lambda w: w | {f"{QUERY}.lora_A.weight": torch.ones(1, 8)}, "adapter .*lora_A"),
        (lambda w: w | {f"{QUERY}.bias": torch.ones(3)}, r"query.bias has the shape \[3\]"),
        (two_models, r"several models \(student"),
    ],
)
def test_other_faults_are_refused_for_answering_and_training(change, message, rewritten):
    folder = rewritten(change)
    with pytest.raises(qatune.InputError, match=message):
        qatune.load_model(folder)
    with pytest.raises(qatune.SpecError, match=message):
        load_spec(spec(str(folder)))


def test_only_an_encoder_that_is_to_be_trained_may_lack_the_head(saved, rewritten):
    encoder = rewritten(lambda w: renamed("model.{}".format)(without("qa_outputs")(w)))
    network = PretrainedConfig(encoder=str(encoder)).build(0).network
    wanted = load_file(saved / "model.safetensors")[f"{QUERY}.weight"]
    assert torch.equal(network.get_parameter(f"{QUERY}.weight"), wanted)

    ours = rewritten(without("qa_outputs.bias"), "ours", ignore=())
    for folder in (encoder, ours):
        with pytest.raises(qatune.InputError, match=r"answer head \(qa_outputs.bias"):
            qatune.load_model(folder)
    with pytest.raises(qatune.SpecError, match=r"answer head \(qa_outputs.bias"):
        load_spec({"data": {"train": "synthetic:a:30"}, "train": {"init_from": str(ours)}})


def test_a_folder_is_checked_again_once_it_is_saved_over(saved, rewritten):
    folder, weights = rewritten(dict), load_file(saved / "model.safetensors")
    wanted = qatune.load_model(folder).answer(*ASKED).score
    save_file(without("qa_outputs")(weights), folder / "model.safetensors")
    with pytest.raises(qatune.InputError, match="answer head"):
        qatune.load_model(folder)
    save_file(weights, folder / "model.safetensors")
    assert qatune.load_model(folder).answer(*ASKED).score == wanted
