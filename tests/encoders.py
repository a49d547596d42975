"""Tiny encoders with random weights, saved as transformers saves them."""

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from qa_models.data import synthetic
from search_spaces.loading import load

SIZES = {"hidden_size": 24, "num_attention_heads": 2, "intermediate_size": 48}


def save_encoder(folder, kind="bert", blocks=2):
    """`roberta` has byte-level pieces, two separators and no segments."""
    tokenizer = _byte_pieces() if kind == "roberta" else _word_pieces()
    sizes = SIZES if kind != "distilbert" else {"dim": 24, "n_heads": 2, "hidden_dim": 48}
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        num_hidden_layers=blocks,
        max_position_embeddings=514,
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.1,
        **sizes,
    )
    if kind == "bert":
        tokenizer = _wrapped(tokenizer.backend_tokenizer, "token_type_ids")
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def stand_in(preset, encoder):
    """The overrides that keep a preset from downloading its encoder."""
    return [f"model.encoder={encoder}"] * ("encoder" in load(preset).plain()["model"])


def _texts():
    return [f"{q.question} {q.context}" for q in synthetic.read("synthetic:small:24")]


def _word_pieces():
    """Built without a trainer, whose ties fall differently from run to run."""
    split = pre_tokenizers.BertPreTokenizer()
    words = {word for text in _texts() for word, _ in split.pre_tokenize_str(text.lower())}
    letters = sorted(set("".join(words)))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{c}" for c in letters)]
    pieces += sorted(words - set(letters))
    tokenizer = Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(pieces[:4])
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), split
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return _wrapped(tokenizer)


def _byte_pieces():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["[CLS]", "[PAD]", "[SEP]"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_texts(), trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 0), False)
    return _wrapped(tokenizer)


def _wrapped(tokenizer, *inputs):
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="[PAD]",
        model_input_names=["input_ids", *inputs, "attention_mask"],
    )
