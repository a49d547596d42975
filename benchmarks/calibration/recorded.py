"""The audit's false positives on recorded trainings, whose noise is not normal or uniform."""

from random import Random
from typing import Any

from benchmarks.record_curves import CURVES, read_curves
from cluster.run.record import RunInfo
from cluster.run.trial import Trial
from cluster.spec.settings import SearchSettings
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence
from search_spaces.tree import Place
from search_spaces.yaml_io import parse

TABLES = ("attention", "mixed", "readers")
_DECOYS = {"train.decoy_level": {"choice": [1, 2, 4]}, "train.decoy_share": {"uniform": [0, 1]}}


def decoys_said_to_matter(
    runs: list[dict[str, Any]], spec: dict[str, Any], number: int, count: int = 40
) -> bool:
    """Add two settings that training never saw to some of the recorded runs, and judge them."""
    rng, trials = Random(number), []
    for run in rng.sample(runs, count):
        config = run["config"] | dict(
            zip(_DECOYS, (rng.choice([1, 2, 4]), rng.random()), strict=True)
        )
        scores = [{"step": 0, "seconds": 0, "em": 0} | each for each in run["evaluations"]]
        trials.append(
            Trial(number=run["number"], config=config, state=run["state"], evaluations=scores)
        )
    train = spec["train"] | {key.partition(".")[2]: domain for key, domain in _DECOYS.items()}
    info = RunInfo(
        created="",
        spec=spec | {"train": train, "search": SearchSettings().model_dump()},
        searched=[],
        versions={},
        rungs=[each.examples for each in max((t.evaluations for t in trials), key=len)],
    )
    info.searched = Evidence(info, []).space.searched_keys()
    evidence = Evidence(info, info.ranked(trials))
    found = effects(evidence, evidence.rung)
    return any(found[key].verdict in ("matters", "mattered early") for key in _DECOYS)


def _spec(name: str) -> dict[str, Any]:
    return parse((CURVES / f"{name}.yaml").read_text(), lambda _: Place(name, CURVES)).plain()


def false_alarms(numbers: range) -> list[bool]:
    tables = [(read_curves(n), _spec(n)) for n in TABLES]
    alarms = []
    for number in numbers:
        runs, spec = tables[number % len(tables)]
        alarms.append(decoys_said_to_matter(runs, spec, number))
    return alarms
