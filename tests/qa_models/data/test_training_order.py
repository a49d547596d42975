import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from qa_models.data.batching.corpus import Corpus, Tokens
from qa_models.data.batching.order import TrainingOrder
from qa_models.data.tokenization.windows import sliding_windows, window_counts


@settings(max_examples=50, derandomize=True)
@given(st.integers(1, 300), st.integers(2, 40), st.integers(1, 40))
def test_windows_are_counted_as_they_are_read(length, window, stride):
    stride = min(stride, window)
    (count,) = window_counts(np.array([length]), window, stride)
    assert count == len(sliding_windows(length, window, stride))


def test_an_epoch_of_several_windows_shows_every_answer():
    count, window, windows = 64, 50, 3
    firsts = np.random.default_rng(0).integers(0, 9000, count)
    texts = np.tile([0, 10_000], (count, 1))
    tokens = Tokens(np.zeros(0), np.zeros(0), texts, texts, np.stack([firsts, firsts + 20], 1))
    order = TrainingOrder(Corpus(tokens, None), 8, window, seed=1, windows=windows)
    steps = [order.at(step) for step in range(count * windows // 8)]
    questions, starts = map(np.concatenate, zip(*steps, strict=True))
    holds = (starts <= firsts[questions]) & (firsts[questions] + 20 < starts + window)
    assert np.bincount(questions).tolist() == [windows] * count
    assert set(questions[holds]) == set(range(count))
    assert holds.sum() < count + 5  # the other windows fall anywhere
