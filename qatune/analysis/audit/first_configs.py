"""The configs that the next search tries first: variations of the best trial."""

from typing import Any

from qatune.analysis.audit.advice import predicted_improvement
from qatune.analysis.audit.blind_spots import blind_spots
from qatune.analysis.stats.evidence import Evidence
from search_spaces.space import Config

_MAX_PROBES = 6
_TRIALS_PER_PROBE = 3
# In these models, any value of the keys below suits any value of another setting.
_KNOWN_MODELS = ("baseline", "bidaf", "qanet", "transformer")
_INDEPENDENT_MODEL_KEYS = ("model.blocks", "model.layers", "model.modelling_blocks")
_INDEPENDENT_TRAIN_KEYS = ("train.warmup", "train.optimizer")


def first_configs(evidence: Evidence) -> list[Config]:
    """The config that is predicted to beat the best trial, then a probe of each blind spot."""
    changes = found.changes if (found := predicted_improvement(evidence)) else {}
    configs = [_changed(evidence, changes)] if changes else []
    probes = [
        probe
        for spot in blind_spots(evidence)
        if spot.key in (probe := _changed(evidence, {spot.key: spot.value}, changes))
    ]
    return configs + probes[: min(_MAX_PROBES, len(evidence.trials) // _TRIALS_PER_PROBE)]


def _changed(evidence: Evidence, changes: Config, also: Config | None = None) -> Config:
    """The leader's searched values, changed. Any that might clash is left to the sampler."""
    leader, searched = evidence.trials[0].config, evidence.info.searched
    wanted, leaves = leader | (also or {}) | changes, evidence.space.best_variants(leader)[0].leaves
    config: Config = {}
    for key in dict.fromkeys(["model.name", *changes, *searched]):
        if not (key in searched and key in leaves and wanted.get(key) in leaves[key].domain):
            continue
        if type(value := wanted.get(key)) is float:
            rounded = float(f"{value:.3g}")
            config[key] = rounded if rounded in leaves[key].domain else value
        elif _is_compatible(evidence, key, value, config):
            config[key] = value
    return config


def _is_compatible(evidence: Evidence, key: str, value: Any, config: Config) -> bool:
    """Whether a value is known to work with the values already in `config`.

    Only a model's own code knows which values clash, such as a width and a number of heads, and it
    is not run here. So the value must have been trained with each other value of its section.
    """
    is_known = evidence.trials[0].config["model.name"] in _KNOWN_MODELS

    def independent(key: str, value: Any) -> bool:
        return (is_known and key in _INDEPENDENT_MODEL_KEYS) or (
            key in _INDEPENDENT_TRAIN_KEYS and value != "none"
        )

    with_value = [trial.config for trial in evidence.scored_at(0) if trial.config.get(key) == value]
    related = [
        (other, other_value)
        for other, other_value in config.items()
        if other.split(".")[0] == key.split(".")[0]
        and not (type(other_value) is float or independent(other, other_value))
    ]
    together = all(
        any(each.get(other) == other_value for each in with_value) for other, other_value in related
    )
    return independent(key, value) or (bool(with_value) and together)
