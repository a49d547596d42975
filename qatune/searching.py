"""`check`, `search` and `resume`."""

import itertools
import re
from pathlib import Path

from cluster import searching
from cluster.observer import Observer
from cluster.plan import Plan, make_plan
from cluster.preflight import shortfalls
from cluster.spec import SpecSource, load_spec
from qatune.analysis.run import Run
from search_spaces.overrides import Overrides


def check(spec: SpecSource, overrides: Overrides = ()) -> Plan:
    """Validate a spec and its data, without Ray. What this machine lacks is in the plan's notes."""
    plan = make_plan(load_spec(spec, overrides))
    plan.notes.extend(map(str, shortfalls(plan.spec)))
    return plan


def search(
    spec: SpecSource,
    out: str | Path | None = None,
    overrides: Overrides = (),
    observer: Observer | None = None,
) -> Run:
    """Run a search into the new folder `out`, by default `runs/NAME`.

    Ctrl-C raises `KeyboardInterrupt` once the run is in a state that `resume` can continue.
    """
    loaded = load_spec(spec, overrides)
    folder = _unused_folder(loaded.name) if out is None else Path(out)
    return Run(searching.start(loaded, folder, observer or Observer()))


def resume(
    run: str | Path,
    trials: int | None = None,
    time: str | float | None = None,
    observer: Observer | None = None,
) -> Run:
    """Continue a search. `trials` raises its total, and `time` ("30m", or seconds) is added."""
    return Run(searching.resume(Path(run), trials, time, observer or Observer()))


def _unused_folder(name: str) -> Path:
    stem = re.sub(r"\W+", "-", name).strip("-")[:80] or "search"
    folders = (Path("runs", stem if n == 1 else f"{stem}-{n}") for n in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())
