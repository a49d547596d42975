"""The comparison itself: it lets an interface grow, and notices every other change."""

import pytest

from tests.released.snapshot import arguments, broken, changed_arguments, shape

RELEASED = arguments(lambda spec, out=None, *, address=None: None)


def test_a_call_may_gain_optional_arguments():
    grown = arguments(lambda spec, out=None, more=1, *, seed=0, address=None, **options: None)
    assert changed_arguments(RELEASED, grown) == []


@pytest.mark.parametrize(
    "changed",
    [
        lambda source, out=None, *, address=None: None,
        lambda spec, more=1, out=None, *, address=None: None,
        lambda spec, out="runs", *, address=None: None,
        lambda spec, *, out=None, address=None: None,
        lambda spec, /, out=None, *, address=None: None,
        lambda spec, out=None, *, address="auto": None,
        lambda spec, out=None, *, address=None, seed: None,
        lambda spec, out=None: None,
    ],
)
def test_any_other_change_to_a_call_is_noticed(changed):
    assert changed_arguments(RELEASED, arguments(changed))


def test_json_may_gain_keys_but_not_lose_or_change_one():
    then = shape([{"f1": None, "job": None}, {"f1": 1.5, "job": None}])
    assert broken(then, shape([{"f1": 2.5, "job": "a", "new": 1}])) == []
    assert broken(then, shape([{"f1": "2.5"}])) == ["[]/f1 was float, and is str", "[]/job is gone"]
