import math

import numpy as np
import pytest
import regex
import torch
from hypothesis import given
from hypothesis import strategies as st

from qa_models.data.batching.batches import make_batch
from qa_models.data.batching.corpus import Corpus, tokenise_words
from qa_models.data.examples.questions import Answer, Question, locate
from qa_models.data.tokenization import words
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.vectors import Vectors
from qa_models.data.tokenization.windows import sliding_windows
from qa_models.inference.answers import answer_all
from qa_models.inference.decoding import best_span
from qa_models.loss import span_loss
from qa_models.reader import Reader
from qa_models.readers.bidaf import BiDAFConfig

LEXICON = Lexicon([], Vectors.none())


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1), st.integers(1, 6))
def test_the_decoder_finds_the_best_pair(scores, longest):
    start, end = np.array(scores, float).T
    pairs = [(i, j) for i in range(len(start)) for j in range(i, min(i + longest, len(start)))]
    first, last = best_span(start, end, longest)
    assert (first, last) in pairs
    assert start[first] + end[last] == max(start[i] + end[j] for i, j in pairs)


@given(st.integers(1, 300), st.integers(2, 50), st.integers(1, 50))
def test_windows_keep_each_token_once(length, window, stride):
    windows = sliding_windows(length, window, min(stride, window))
    assert [t for w in windows for t in range(w.keep_from, w.keep_to)] == list(range(length))
    assert all(w.start <= w.keep_from and w.keep_to <= w.start + window for w in windows)


@given(st.text(min_size=1))
def test_tokens_cover_all_but_the_spaces(text):
    kept = "".join(text[start:end] for start, end in words.tokenize(text))
    assert "".join(kept.split()) == "".join(text.split())


@given(st.text("ab 1,.é\u0301東\n", min_size=1), st.integers(0), st.integers(1, 9))
def test_the_target_tokens_cover_the_answer(context, start, size):
    start %= len(context)
    text = context[start : start + size]
    question = Question("q", "?", context, (Answer(text, start),))
    tokens, _ = tokenise_words([question])
    first, last = tokens.answers[0]
    if not text.strip():
        assert first == last == -1
        return
    place = locate(question)
    assert not place.repaired
    assert tokens.offsets[first, 0] <= place.start < tokens.offsets[first, 1]
    assert tokens.offsets[last, 0] < place.end <= tokens.offsets[last, 1]


# Letters, an accent, joiners, a flag's halves, an emoji with a skin tone, Hangul, Thai and Hindi.
CLUSTERED = st.text("ae1 .\u0301\u200c\u200d🇫🇷👩🏽💻\u1100\u1161น\u0e49\u0e33क\u094dष", min_size=1)


def character_edges(text):
    """A mark on a space is no character to anyone, so a span may leave the space out."""
    edges = {0, *(match.end() for match in regex.finditer(r"\X", text))}
    return edges | {match.end() for match in regex.finditer(" ", text)}


@given(CLUSTERED)
def test_no_word_is_cut_inside_a_character(text):
    assert {edge for span in words.tokenize(text) for edge in span} <= character_edges(text)


@given(CLUSTERED, st.integers(0), st.integers(1, 4))
def test_an_answer_is_widened_to_whole_characters(text, start, size):
    start %= len(text)
    end = min(start + size, len(text))
    first, last = words.widen_span(text, start, end)
    assert first <= start < end <= last
    assert {first, last} <= character_edges(text)


def test_a_joiner_keeps_its_word_whole():
    text = "او کتاب\u200cها دارد"
    assert words.tokenize(text) == [(0, 2), (3, 10), (11, 15)]
    assert {words.widen_span(text, *span) for span in ((3, 7), (3, 8), (8, 10))} == {(3, 10)}


class PointsAtMatches(Reader):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor(9.0))

    def forward(self, batch):
        return self.scale * batch.context_match[:, :, :1].expand(-1, -1, 2)


@pytest.mark.parametrize("position", [0, 19, 20, 333, 499])
def test_an_unseen_word_is_matched_anywhere_in_a_long_context(position):
    context = " ".join("Zyzzyva" if n == position else "filler" for n in range(500))
    questions = [Question("q", "Zyzzyva?", context)]
    corpus = Corpus.of(questions, LEXICON)
    (found,) = answer_all(PointsAtMatches(), BiDAFConfig(window=20), corpus, questions)
    assert (found.answer, found.start) == ("Zyzzyva", 7 * position)


def test_a_uniform_guess_has_the_chance_loss():
    corpus = Corpus.of([Question("q", "?", "a b c d e", (Answer("b", 2),))], LEXICON)
    batch = make_batch(corpus, np.array([0]), np.array([0]), 400, 64)
    loss = span_loss(torch.zeros(1, 8, 2), batch)
    assert loss.totals.tolist() == pytest.approx([2 * math.log(5), 2 * math.log(5), 1])
    assert float(loss.objective) == pytest.approx(corpus.chance_loss)
