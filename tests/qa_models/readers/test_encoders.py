"""Each family of encoders, as a tiny model of transformers' own class with random weights."""

import json
import re
import shutil
from functools import cache
from pathlib import Path

import pytest
import sentencepiece
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import qatune
from cluster.spec.spec import load_spec
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Answer, Question
from qa_models.data.tokenization import subwords
from qa_models.data.tokenization.subwords import PretrainedTokenizer
from qa_models.data.tokenization.words import widen_span
from qa_models.errors import InputError
from qa_models.readers.hf_checkpoints import load_network
from qa_models.readers.pretrained import PretrainedConfig
from tests.qa_models.readers.test_pretrained import spec
from tests.support.encoders import FAMILIES, SENTENCEPIECE, save_encoder

WORDS = [
    "mill",
    "1851",
    "Rene\u0301",
    "naïve",
    "ﬁne",
    "水车",
    "👩🏽‍🌾",
    "می\u200cخواهم",
    "[SEP]",
    "</s>",
]


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    return cache(lambda kind: Path(save_encoder(tmp_path_factory.mktemp(kind), kind, blocks=3)))


@pytest.mark.parametrize("kind", FAMILIES)
def test_an_answers_tokens_lead_back_to_its_characters(family, kind):
    vocabulary = PretrainedTokenizer(family(kind))
    spaced = st.tuples(st.sampled_from([" ", "  ", "\n", " \n ", "\xa0"]), st.sampled_from(WORDS))

    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.lists(spaced, min_size=1, max_size=6), st.data())
    def check(pairs, data):
        parts = [part for pair in pairs for part in pair]
        place = 2 * data.draw(st.integers(0, len(pairs) - 1)) + 1
        context, start = "".join(parts), len("".join(parts[:place]))
        question = Question("", "Who?", context, (Answer(parts[place], start),))
        tokens = Corpus.of([question], vocabulary).tokens
        first, last = tokens.offsets[tokens.answers[0]]
        begin, end = widen_span(context, int(first[0]), int(last[1]))
        assert context[begin:end].strip() == parts[place]
        assert begin <= start < end

    check()


@pytest.mark.parametrize("kind", SENTENCEPIECE)
def test_a_sentencepiece_file_alone_gives_its_own_pieces(family, kind):
    name, text = SENTENCEPIECE[kind][0], "the mill was built in 1851."
    assert {path.name for path in family(kind).iterdir()} == {
        name,
        "config.json",
        "model.safetensors",
    }
    theirs = sentencepiece.SentencePieceProcessor(str(family(kind) / name)).encode_as_pieces(text)
    _, spans = PretrainedTokenizer(family(kind)).split(text)
    assert len(spans) == len(theirs)
    for (start, end), piece in zip(spans, theirs, strict=True):
        assert piece == "▁" or text[start:end].strip() == piece.lstrip("▁")


def test_nodes_are_asked_for_sentencepiece_only_if_it_is_needed(family):
    assert "sentencepiece" in load_spec(spec(str(family("albert")))).extra_packages()
    assert load_spec(spec(str(family("electra")))).extra_packages() == ["transformers"]


def test_without_sentencepiece_it_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "spiece.model").write_bytes(b"")
    monkeypatch.setattr(subwords, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install sentencepiece protobuf"):
        PretrainedTokenizer(tmp_path)


@pytest.mark.parametrize("kind", sorted(FAMILIES.keys() - {"albert"}))
def test_with_all_blocks_frozen_only_the_top_is_trained(family, kind):
    config = PretrainedConfig(encoder=str(family(kind)), blocks=1, frozen_blocks=1, dropout=0)
    config.check_against(config.encoder)
    network = config.build(0).network.train()
    trained = {name for name, p in network.named_parameters() if p.requires_grad}
    assert trained
    assert all(re.search("qa_outputs|classifier|head|final_norm", name) for name in trained)
    pair = torch.tensor([[0, 7, 2, 2, 8, 9, 2]])
    assert torch.equal(network(pair).start_logits, network(pair).start_logits)  # no dropout is left


@pytest.mark.parametrize("setting", [{"layer_decay": 0.9}, {"frozen_blocks": 1, "blocks": 2}])
def test_shared_blocks_are_refused_before_training(family, setting):
    with pytest.raises(qatune.SpecError, match=f"model.{next(iter(setting))}: .* share their"):
        load_spec(spec(str(family("albert")), **setting))


def test_a_search_steps_around_what_one_of_its_encoders_cannot_do(family):
    albert, electra = str(family("albert")), str(family("electra"))
    plan = qatune.check(spec({"choice": [albert, electra]}, layer_decay={"choice": [0.5, 1]}))
    found = {(config["model.encoder"], config["model.layer_decay"]) for config in plan.sample(9)}
    assert found == {(albert, 1), (electra, 1), (electra, 0.5)}


def test_settings_that_transformers_refuses_are_not_called_damage(family):
    import transformers

    settings = transformers.BertConfig(hidden_size=8, num_attention_heads=3, vocab_size=9)
    with pytest.raises(InputError, match=r"mine: cannot be loaded .*attention heads"):
        load_network(Path(family("electra")), settings, "mine")


def test_parts_that_cannot_be_trained_together_are_refused(family, tmp_path):
    small, cut = (shutil.copytree(family("electra"), tmp_path / name) for name in ("small", "cut"))
    described = json.loads((small / "config.json").read_text())
    (small / "config.json").write_text(json.dumps(described | {"vocab_size": 9}))
    with pytest.raises(qatune.SpecError, match="its weights know only 9"):
        load_spec(spec(str(small)))
    (cut / "model.safetensors").write_bytes((cut / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(qatune.SpecError, match=r"model\.safetensors: is damaged"):
        load_spec(spec(str(cut)))
