"""The configs that the next search tries first: the leader, with a change each."""

from typing import Any

from qatune.analysis.audit.advice import prospect
from qatune.analysis.audit.blind_spots import blind_spots
from qatune.analysis.stats.evidence import Evidence
from search_spaces.space import Config

_MAX_PROBES = 6
_TRIALS_A_PROBE = 3
_BUILT_IN = ("baseline", "bidaf", "qanet", "transformer")
# In the built-in models, any value of these suits any value of another setting.
_INDEPENDENT = ("model.blocks", "model.layers", "model.modelling_blocks")
_INDEPENDENT_TOO = ("train.warmup", "train.optimizer")


def first_configs(evidence: Evidence) -> list[Config]:
    """The one that is expected to beat the leader, and then one for each blind spot."""
    changes = found.changes if (found := prospect(evidence)) else {}
    configs = [_changed(evidence, changes)] if changes else []
    probes = [
        probe
        for spot in blind_spots(evidence)
        if spot.key in (probe := _changed(evidence, {spot.key: spot.value}, changes))
    ]
    return configs + probes[: min(_MAX_PROBES, len(evidence.trials) // _TRIALS_A_PROBE)]


def _changed(evidence: Evidence, changes: Config, also: Config | None = None) -> Config:
    """The leader's searched values, changed. Any that might clash is left to the sampler."""
    leader, searched = evidence.trials[0].config, evidence.info.searched
    wanted, leaves = leader | (also or {}) | changes, evidence.space.best_variants(leader)[0].leaves
    config: Config = {}
    for key in dict.fromkeys(["model.name", *changes, *searched]):
        if not (key in searched and key in leaves and wanted.get(key) in leaves[key].domain):
            continue
        if type(value := wanted.get(key)) is float:
            tidy = float(f"{value:.3g}")
            config[key] = tidy if tidy in leaves[key].domain else value
        elif _suits(evidence, key, value, config):
            config[key] = value
    return config


def _suits(evidence: Evidence, key: str, value: Any, config: Config) -> bool:
    """Only a model's own code knows which values clash, such as a width and a number of heads, and
    it is not run here. So a value must have been trained beside each other one of its section."""
    built_in = evidence.trials[0].config["model.name"] in _BUILT_IN

    def independent(key: str, value: Any) -> bool:
        return (built_in and key in _INDEPENDENT) or (key in _INDEPENDENT_TOO and value != "none")

    beside = [trial.config for trial in evidence.field(0) if trial.config.get(key) == value]
    rivals = [
        (other, its)
        for other, its in config.items()
        if other.split(".")[0] == key.split(".")[0]
        and not (type(its) is float or independent(other, its))
    ]
    together = all(any(each.get(other) == its for each in beside) for other, its in rivals)
    return independent(key, value) or (bool(beside) and together)
