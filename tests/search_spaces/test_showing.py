import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces.showing import show, show_apart, show_exactly


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.9995, "0.9995"),
        (0.99999999, "0.99999999"),
        (1e-5, "1e-05"),
        (math.pi / 1000, "0.00314"),
        (1 - math.pi / 10_000, "0.999686"),
        (None, "null"),
    ],
)
def test_only_drawn_numbers_are_rounded(value, text):
    assert show(value) == text


@settings(max_examples=100, derandomize=True)
@given(st.floats(1e-9, 1e9), st.lists(st.integers(1, 17), max_size=5))
def test_values_that_differ_are_shown_apart(base, closeness):
    values = [base, round(base), base, *(base * (1 + 10.0**-digit) for digit in closeness)]
    read = [float(text) for text in show_apart(values)]
    assert len(set(read)) == len(set(values)) == len(set(zip(read, values, strict=True)))
    assert read == pytest.approx(values, rel=0.01)
    assert float(show_exactly(base)) == base
