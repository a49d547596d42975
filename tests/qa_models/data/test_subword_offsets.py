"""Whatever a tokenizer is built from, an answer's tokens lead back to all of its characters."""

import pytest
import sentencepiece
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Answer, Question
from qa_models.data.tokenization.subwords import SubwordTokenizer
from qa_models.data.tokenization.words import widen_span

WORDS = ["Ada", "Finch", "I", "1851", "(Osk)", "Rene\u0301", "ﬁne", "水车", "한국"]
GAPS = [" ", "  ", "\n", "\t", "\xa0", "\r\n"]


def sentencepiece_normalizer():
    spec = sentencepiece_model_pb2.NormalizerSpec()
    rules = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    spec.ParseFromString(rules.serialized_normalizer_spec())
    return normalizers.Precompiled(spec.precompiled_charsmap)


def roberta(prefix_space):
    return processors.RobertaProcessing(("</s>", 2), ("<s>", 1), True, prefix_space)


BYTES = pre.ByteLevel(add_prefix_space=True)
# The normalizer, the pre-tokenizer and the post-processor.
PIPELINES = {
    "words, then bytes": lambda: (None, pre.Sequence([pre.Whitespace(), BYTES]), roberta(False)),
    "digits, then bytes": lambda: (None, pre.Sequence([pre.Digits(), BYTES]), roberta(True)),
    "a prefix space": lambda: (None, BYTES, roberta(False)),
    "nested trimming": lambda: (
        normalizers.NFKC(),
        pre.Sequence([pre.WhitespaceSplit(), BYTES]),
        processors.Sequence([processors.ByteLevel(trim_offsets=True), roberta(True)]),
    ),
    "sentencepiece": lambda: (
        sentencepiece_normalizer(),
        pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()]),
        None,
    ),
    "wordpiece": lambda: (normalizers.BertNormalizer(), pre.BertPreTokenizer(), None),
}


@pytest.mark.parametrize("kind", PIPELINES)
def test_an_answer_keeps_all_its_letters_also_in_an_export(kind):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.post_processor = PIPELINES[kind]()
    trainer = trainers.BpeTrainer(special_tokens=["<unk>", "<s>", "</s>"], show_progress=False)
    tokenizer.train_from_iterator([gap.join(WORDS) for gap in GAPS], trainer)
    splitter = SubwordTokenizer(tokenizer, 0)
    exported = SubwordTokenizer(Tokenizer.from_str(splitter.as_json()), 0)
    spaced = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), min_size=1)

    @settings(max_examples=30, derandomize=True, deadline=None)
    @given(st.sampled_from(["", " ", "\x01 ", "\x7f\x02 ", "\ufeff "]), spaced)
    @example("\x01\x01 ", [("Ada", " "), ("Finch", " ")])
    def check(opening, pairs):
        context, answers = opening, []
        for word, gap in pairs:
            answers.append(Answer(word, len(context)))
            context += word + gap
        questions = [Question("", "Who?", context, (answer,)) for answer in answers]
        tokens = Corpus.of(questions, splitter).tokens
        for answer, (first, last) in zip(answers, tokens.offsets[tokens.answers], strict=True):
            begin, end = widen_span(context, int(first[0]), int(last[1]))
            assert context[begin:end].strip() == answer.text
        assert exported.split(context) == splitter.split(context)

    check()
