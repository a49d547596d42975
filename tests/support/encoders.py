"""Tiny encoders with random weights, saved as transformers saves them."""

import io
from pathlib import Path

import sentencepiece
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from qa_models.data.examples import synthetic
from qa_models.data.files.base_models import quiet_transformers
from search_spaces.yaml_io import load

SIZES = {"hidden_size": 24, "num_attention_heads": 2, "intermediate_size": 48}
# How a family's settings differ from BERT's, as in its published models.
FAMILIES = {
    "albert": {"embedding_size": 8},
    "deberta-v2": {  # with the settings of DeBERTa-v3
        "relative_attention": True,
        "position_biased_input": False,
        "position_buckets": 16,
        "pos_att_type": ["p2c", "c2p"],
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
        "type_vocab_size": 0,
    },
    "electra": {"embedding_size": 8},
    "longformer": {"attention_window": 8, "sep_token_id": 2, "type_vocab_size": 1},
    "modernbert": {"local_attention": 8, "bos_token_id": 0, "cls_token_id": 0}
    | {"eos_token_id": 2, "sep_token_id": 2},
    "xlm-roberta": {"type_vocab_size": 1},
}
# Those whose tokenizer is saved as a SentencePiece file alone: its name, and its special pieces.
SENTENCEPIECE = {
    "albert": ("spiece.model", ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]),
    "deberta-v2": ("spm.model", ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]),
    "xlm-roberta": ("sentencepiece.bpe.model", ["<unk>", "<s>", "</s>"]),
}


@quiet_transformers()
def save_encoder(folder, kind="bert", blocks=2):
    """`roberta` has byte-level pieces, two separators and no segments."""
    if kind in SENTENCEPIECE:
        vocabulary = _save_sentencepiece(folder, *SENTENCEPIECE[kind])
        padding = 1 if kind == "xlm-roberta" else 0
    else:
        of_bytes = kind in ("roberta", "longformer", "modernbert")
        tokenizer = _byte_pieces() if of_bytes else _word_pieces()
        if kind in ("bert", "electra"):
            tokenizer = _wrapped(tokenizer.backend_tokenizer, "token_type_ids")
        tokenizer.save_pretrained(folder)
        vocabulary, padding = len(tokenizer), tokenizer.pad_token_id
    sizes = SIZES if kind != "distilbert" else {"dim": 24, "n_heads": 2, "hidden_dim": 48}
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=vocabulary,
        num_hidden_layers=blocks,
        max_position_embeddings=514,
        pad_token_id=padding,
        initializer_range=0.1,
        **sizes | FAMILIES.get(kind, {}),
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def stand_in(preset, encoder):
    """The overrides that keep a preset from downloading its encoder."""
    return [f"model.encoder={encoder}"] * ("encoder" in load(preset).plain()["model"])


def _texts():
    return [f"{q.question} {q.context}" for q in synthetic.read("synthetic:small:24")]


def _save_sentencepiece(folder, name, special):
    """Returns the size of the vocabulary, with room for the tokens that transformers adds."""
    (unknown,) = (piece for piece in special if "unk" in piece.lower())
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(_texts()),
        model_writer=model,
        vocab_size=300,
        hard_vocab_limit=False,
        character_coverage=1.0,
        unk_id=special.index(unknown),
        unk_piece=unknown,
        bos_id=-1,
        eos_id=-1,
        control_symbols=[piece for piece in special if piece != unknown],
        num_threads=1,
        minloglevel=2,
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    (Path(folder) / name).write_bytes(model.getvalue())
    return 310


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
