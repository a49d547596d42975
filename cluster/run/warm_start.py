"""Starting a search from an earlier run's trials."""

from collections.abc import Callable

from cluster.run.integrity import Allowlist
from cluster.run.moves import start_names
from cluster.run.record import RunInfo, RunRecord
from cluster.run.trial import Trial
from cluster.run.upgrade.data import upgrade_data
from cluster.spec.plan import Plan
from search_spaces.space import Config
from search_spaces.tree import renamed
from trainables.state.config import TrialConfig

_RETRIED = 3


def inherit(
    plan: Plan, record: RunRecord, earlier: RunRecord, allows: Callable[[TrialConfig], bool]
) -> str:
    """Fill a new record, and say what was done.

    An earlier trial is taken over whole if its config is in the new space and its scores mean the
    same: same data, same rungs. The best of the others are tried first, as far as they fit.
    `allows` tells whether a config keeps within the new search's limits.
    """
    _rename_starts(earlier, start_names(earlier.info, record.info))
    upgrade_data(earlier.info, plan)
    comparable = _basis(earlier.info) == _basis(record.info)
    first = record.info.spec["search"]["first"]
    reference = record.info.spec["search"]["reference"]
    same_reference = bool(reference) and reference == earlier.info.spec["search"]["reference"]
    allowed, retried = Allowlist(record.info.spec), 0
    for place, trial in enumerate(earlier.info.ranked(earlier.trials)):
        if trial.state == "failed" or not (trial.evaluations or trial.broken):
            continue
        fitting = _fitting(plan, trial.config)
        is_reference = same_reference and trial.listed == 0
        # Its own config is looked into only if the new spec names the same reader and start.
        usable = comparable and not allowed.fault(trial)
        usable = usable and allows(TrialConfig.from_flat(trial.config))
        if usable and (is_reference or _is_same(plan, fitting, trial)):
            _take_over(record, earlier, trial, is_reference)
        elif place < _RETRIED and not trial.broken and _can_be_run(plan, fitting):
            first.append(fitting)
            retried += 1
    why = "" if comparable else ", since its data, its rungs or its seeds differ"
    return (
        f"{len(record.trials)} of the {len(earlier.trials)} trials of {earlier.folder} are taken "
        f"over{why}, and {retried} more are tried first, as far as they fit the new space."
    )


def _rename_starts(earlier: RunRecord, names: dict[str, str]) -> None:
    """In memory only. A model that has moved since is still the same start."""
    info, keys = earlier.info, {f"model {old}": f"model {new}" for old, new in names.items()}
    info.spec = renamed(info.spec, names)
    info.fingerprints = {keys.get(key, key): value for key, value in info.fingerprints.items()}
    for trial in earlier.trials:
        trial.config = renamed(trial.config, names)


def _basis(info: RunInfo) -> list[object]:
    """What must be equal in two runs for their scores to be comparable."""
    prints = {role: value for role, value in info.fingerprints.items() if role != "test"}
    share = None if "validation" in prints else info.spec["data"]["validation"]
    keys = ("validation_limit", "language", "version")
    settings = [info.spec["data"][key] for key in keys]
    questions = info.data.get("validation_digest")
    return [info.rungs, prints, share, settings, questions, info.spec["search"]["seeds"]]


def _fitting(plan: Plan, config: Config) -> Config:
    """The searched values of `config` that the new space has too."""
    variant = plan.spec.space.best_variants(config)[0]
    searched = plan.spec.space.searched_keys()
    leaves = [(key, leaf) for key, leaf in variant.leaves.items() if key in searched]
    return {
        key: config[key] for key, leaf in leaves if key in config and config[key] in leaf.domain
    }


def _is_same(plan: Plan, fitting: Config, trial: Trial) -> bool:
    found = plan.resolve(plan.spec.space.draw(lambda _, domain: domain.landmarks()[0], fitting))
    return found is not None and found.identity() == TrialConfig.from_flat(trial.config).identity()


def _can_be_run(plan: Plan, fitting: Config) -> bool:
    return bool(fitting) and bool(plan.sample(1, fitting))


def _take_over(record: RunRecord, earlier: RunRecord, trial: Trial, is_reference: bool) -> None:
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
    record.save_trial(copy)
    record.trials.append(copy)
