"""Warm-start a search from an earlier run's trials (`search.start_from`)."""

from collections.abc import Callable

from cluster.run.integrity import Allowlist
from cluster.run.moves import start_names
from cluster.run.record import TRACKED_FILE, RunInfo, RunRecord
from cluster.run.trial import Trial
from cluster.run.upgrade.data import upgrade_data
from cluster.spec.plan import Plan
from search_spaces.space import Config
from search_spaces.tree import renamed
from trainables.state.config import TrialConfig

_MAX_RETRIED = 3  # how many of the top trials may be tried again, if they cannot be copied


def inherit(
    plan: Plan, record: RunRecord, earlier: RunRecord, allows: Callable[[TrialConfig], bool]
) -> str:
    """Copy an earlier run's trials into a new record, and return a summary for the user.

    A trial is copied with its scores if its config is in the new space and the data and rungs are
    the same. The best of the others are queued to be tried first, with those of their values that
    the new space has. `allows` tells whether a config is within `search.limits`.
    """
    _rename_base_models(earlier, start_names(earlier.info, record.info))
    upgrade_data(earlier.info, plan)
    comparable = _comparability_key(earlier.info) == _comparability_key(record.info)
    first = record.info.spec["search"]["first"]
    reference = record.info.spec["search"]["reference"]
    same_reference = bool(reference) and reference == earlier.info.spec["search"]["reference"]
    allowed, retried = Allowlist(record.info.spec), 0
    for rank, trial in enumerate(earlier.info.ranked(earlier.trials)):
        if trial.state == "failed" or not (trial.evaluations or trial.broken):
            continue
        values = _values_in_space(plan, trial.config)
        is_reference = same_reference and trial.listed == 0
        # Validating a config imports its reader, so the new spec must allow it first.
        usable = comparable and not allowed.fault(trial)
        usable = usable and allows(TrialConfig.from_flat(trial.config))
        if usable and (is_reference or _is_same(plan, values, trial)):
            _copy_trial(record, earlier, trial, is_reference)
        elif rank < _MAX_RETRIED and not trial.broken and _can_be_run(plan, values):
            first.append(values)
            retried += 1
    why = "" if comparable else ", since its data, its rungs or its seeds differ"
    return (
        f"{len(record.trials)} of the {len(earlier.trials)} trials of {earlier.folder} are taken "
        f"over{why}, and {retried} more are tried first, as far as they fit the new space."
    )


def _rename_base_models(earlier: RunRecord, names: dict[str, str]) -> None:
    """Give moved base models their new paths in the earlier run, in memory only."""
    info, keys = earlier.info, {f"model {old}": f"model {new}" for old, new in names.items()}
    info.spec = renamed(info.spec, names)
    info.fingerprints = {keys.get(key, key): value for key, value in info.fingerprints.items()}
    for trial in earlier.trials:
        trial.config = renamed(trial.config, names)


def _comparability_key(info: RunInfo) -> list[object]:
    """What must be equal in two runs for their scores to be comparable."""
    fingerprints = {role: value for role, value in info.fingerprints.items() if role != "test"}
    share = None if "validation" in fingerprints else info.spec["data"]["validation"]
    keys = ("validation_limit", "folds", "language", "version")
    settings = [info.spec["data"].get(key) for key in keys]
    questions = info.data.get("validation_digest")
    return [info.rungs, fingerprints, share, settings, questions, info.spec["search"]["seeds"]]


def _values_in_space(plan: Plan, config: Config) -> Config:
    """The searched values of `config` that the new space has too."""
    variant = plan.spec.space.as_written.best_variants(config)[0]
    searched = plan.spec.space.as_written.searched_keys()
    leaves = [(key, leaf) for key, leaf in variant.leaves.items() if key in searched]
    return {
        key: config[key] for key, leaf in leaves if key in config and config[key] in leaf.domain
    }


def _is_same(plan: Plan, values: Config, trial: Trial) -> bool:
    found = plan.resolve(plan.spec.space.draw(lambda _, domain: domain.landmarks()[0], values))
    return found is not None and found.identity() == TrialConfig.from_flat(trial.config).identity()


def _can_be_run(plan: Plan, values: Config) -> bool:
    return bool(values) and bool(plan.sample(1, values))


def _copy_trial(record: RunRecord, earlier: RunRecord, trial: Trial, is_reference: bool) -> None:
    changes: dict[str, object] = {
        "number": len(record.trials),
        "listed": 0 if is_reference else None,
        "spells": [],
    }
    copy = trial.model_copy(update=changes | {"origin": f"{earlier.folder}#{trial.number}"})
    if copy.state in ("running", "interrupted"):
        copy.stop()
    record.trial_folder(copy).delete()  # an interrupted earlier attempt may have left a part
    earlier.trial_folder(trial).copy_to(record.trial_folder(copy))
    (record.trial_folder(copy) / TRACKED_FILE).delete()  # it is new to this run's trackers
    record.save_trial(copy)
    record.trials.append(copy)
