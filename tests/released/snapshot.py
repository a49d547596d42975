"""Describing the live product as plain data, and comparing that with what was released.

The JSON files beside this one list what has been released. A later release may add to them, but
must still offer all that they list. If a test here fails, mend the product and not the file.
"""

import inspect
import json
from pathlib import Path

from pydantic import BaseModel

_KINDS = (bool, int, float, str, list, tuple, dict, Path)


def released(name):
    return json.loads((Path(__file__).parent / f"{name}.json").read_text())


def arguments(function):
    """The arguments as they are written in a `def`, without types: `["a", "*", "b=1"]`."""
    found = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in found if each.name != "self"]
    words = [str(each) for each in bare if each.kind is not each.KEYWORD_ONLY]
    named = [str(each) for each in bare if each.kind is each.KEYWORD_ONLY]
    rest = [words.pop()] if words and words[-1].startswith("**") else []
    only = [each for each in bare if each.kind is each.POSITIONAL_ONLY]
    if only:
        words.insert(len(only), "/")
    return [*words, "*", *named, *rest] if named else [*words, *rest]


def changed_arguments(then, now):
    """What would break a call that was written for the arguments `then`."""
    ordered, named = _split(then)
    ordered_now, named_now = _split(now)
    faults = [f"{word} is gone, or has changed" for word in named if word not in named_now]
    if ordered_now[: len(ordered)] != ordered:
        faults.append(f"the first arguments were {ordered}, and are {ordered_now}")
    added = [word for word in now if word not in then]
    return faults + [f"{word} is new and required" for word in added if word.isidentifier()]


def _split(words):
    """The arguments that can be given by position, and the others."""
    stars = (place for place, word in enumerate(words) if word in ("*", "**options"))
    end = next(stars, len(words))
    return words[:end], [word for word in words[end:] if word != "*"]


def kind(value):
    if value is None:
        return "None"
    return next((each.__name__ for each in _KINDS if isinstance(value, each)), "object")


def members(thing, inherited=BaseModel):
    """The kind of each public attribute and the arguments of each method, but for a library's."""
    names = {name for name in dir(thing) if not name.startswith("_")} - set(dir(inherited))
    values = {name: getattr(thing, name) for name in sorted(names)}
    return {k: arguments(v) if inspect.isroutine(v) else kind(v) for k, v in values.items()}


def shape(value, path=""):
    """The kind of every value in some JSON, by its path. `[]` stands for any item of a list."""
    found = {path: kind(value)} if path else {}
    if isinstance(value, dict):
        for key, item in value.items():
            found |= shape(item, f"{path}/{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            for inner, its_kind in shape(item, f"{path}[]").items():
                if found.get(inner, "None") == "None":
                    found[inner] = its_kind
    return found


def broken(then, now):
    """Each way in which the `members` or the `shape` of `now` falls short of that of `then`."""
    faults = []
    for name, was in then.items():
        if name not in now:
            faults.append(f"{name} is gone")
        elif isinstance(was, list) and isinstance(now[name], list):
            faults += [f"{name}: {fault}" for fault in changed_arguments(was, now[name])]
        # None says nothing of the kind, and a whole number serves wherever a float did.
        elif was not in (now[name], "None") and (was, now[name]) != ("float", "int"):
            faults.append(f"{name} was {was}, and is {now[name]}")
    return faults


def assert_kept(file, name, now):
    faults = broken(released(file)[name], now)
    assert not faults, f"{name}: {'; '.join(faults)}"
