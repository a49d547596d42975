from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces import SpecError
from search_spaces.tree import Place
from search_spaces.yaml_io import dump, load, parse


def read(text):
    return parse(text, lambda line: Place(f"s.yaml:{line}", Path())).plain()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3e-4", 3e-4),
        ("1E3", 1000.0),
        (".5", 0.5),
        ("10_000", 10_000),
        ("010", 10),
        ("no", "no"),
        ("none", "none"),
        ("null", None),
        ("True", True),
        ("'3e-4'", "3e-4"),
        ("1:30", "1:30"),
        ("2026-01-01", "2026-01-01"),
    ],
)
def test_scalars(text, value):
    found = read(f"key: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", r"s.yaml:3: a is given twice, here and at s.yaml:1"),
        ("a:\n\tb: 1", r"s.yaml:2: .* not tabs"),
        ("a: [1, 2", r"s.yaml:1: is not valid YAML"),
        ("a: &x [*x]", "nested more than"),
        ("[" * 5000, "nested more than"),
        (b"a: \xff\xfe\xfd", "not UTF-8"),
    ],
    ids=range(6),
)
def test_faults_name_their_line(text, message):
    with pytest.raises(SpecError, match=message):
        read(text)


def test_aliases_cannot_blow_up():
    lines = ["a0: &a0 [1, 1]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 28)]
    with pytest.raises(SpecError, match="once aliases are expanded"):
        read("\n".join(lines))


def test_merged_keys_give_way_to_own_keys():
    assert read("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}")["b"] == {"p": 1, "q": 3}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files(tmp_path, encoding):
    (tmp_path / "s.yaml").write_bytes("name: é\r\nlr: 1e-3\r\n".encode(encoding))
    assert load(tmp_path / "s.yaml").plain() == {"name": "é", "lr": 1e-3}


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(SpecError, match="Did you mean squad-cpu"):
        load("squad_cpu")


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**18), 10**18),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
    st.sampled_from(["1e3", "no", "null", "1_0", "~"]),
)
keys = st.text("abc_", min_size=1)


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner)))
def test_what_is_dumped_reads_back(value):
    assert read(dump({"key": value})) == {"key": value}


@given(st.text("a1:-[]{},&*!|>'\"# \n\t?<", max_size=30))
def test_any_text_is_read_or_refused_with_its_place(text):
    try:
        value = read(text)
    except SpecError as error:
        assert str(error).startswith("s.yaml:")
    else:
        assert isinstance(value, dict | list | str | int | float | None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name:\xa0a\ndata: {}\n", "Line 1 has a no-break space"),
        ("train:\n\xa0\xa0lr: 1\n", "s.yaml:2: has a no-break space"),
        ("```yaml\nname: a\n```\n", "its ``` lines"),
    ],
)
def test_what_comes_along_with_copied_text_is_named(text, cause):
    with pytest.raises(SpecError, match=cause):
        parse(text, lambda line: Place(f"s.yaml:{line}", Path()))
