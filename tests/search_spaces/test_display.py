import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces.display import show, show_exactly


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
@given(st.floats(1e-9, 1e9), st.integers(1, 12))
def test_a_written_number_is_shown_as_it_is(drawn, digits):
    written = float(f"{drawn:.{digits}g}")
    assert float(show(written)) == written
    assert float(show_exactly(drawn)) == drawn
