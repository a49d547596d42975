"""Choose which of a search's configs are retrained, and on which seeds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cluster.run.objective import Objective
from cluster.run.record import RunRecord
from cluster.run.resume.overrides import stored_spec
from cluster.run.trial import Trial
from cluster.spec.data_defaults import DataDefaults
from cluster.spec.plain_specs import single_spec
from cluster.spec.settings import MAX_SEEDS
from cluster.spec.spec import Spec, load_spec
from cluster.workflows.retraining.baselines import LABEL, default_spec
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables.state.config import TrialConfig
from trainables.state.progress import UNHEALTHY

MAX_TOP = 100


@dataclass(frozen=True)
class Candidate:
    """A trial of the search, and its trainings: one for each seed."""

    trial: int | None  # None for the default config, which is no trial of the search
    spec: Spec
    trainings: list[Trial]
    leader: bool  # whether it is among the search's best; if not, it is here to be compared with
    reference: bool

    @property
    def completed(self) -> list[Trial]:
        return [each for each in self.trainings if each.state == "completed"]

    @property
    def broken(self) -> list[Trial]:
        """The trainings that diverged, collapsed or ran out of memory, which the config caused."""
        return [each for each in self.trainings if each.state in UNHEALTHY]

    @property
    def unfinished(self) -> list[Trial]:
        """The trainings that an error or a dead process ended, through no fault of the config."""
        return [each for each in self.trainings if each.state not in ("completed", *UNHEALTHY)]

    def sort_key(self, objective: Objective) -> tuple[bool, int, float]:
        """A sort key, best first. A config that broke on a seed ranks below all that did not."""
        if not self.completed:
            return True, 0, 0.0
        return False, len(self.broken), -objective.mean_quality(self.completed)


def candidates(
    record: RunRecord,
    top: int,
    seeds: int | None,
    changes: Overrides,
    chosen: int | None,
    others: Sequence[Trial] = (),
) -> list[Candidate]:
    """The `top` trials or the `chosen` one, then any reference and the `others`, with `changes`.

    They get seeds that the search has not used, to avoid selection bias. A single trial keeps its
    own seed unless `seeds` is given.
    """
    for flag, count, limit in (("--top", top, MAX_TOP), ("--seeds", seeds, MAX_SEEDS)):
        if count is not None and count < 1:
            raise InputError(f"{flag} {count}: must be at least 1.")
        if count is not None and count > limit:
            raise InputError(f"{flag} {count}: is over the limit of {limit}.")
    if chosen is None and record.winner() is None:
        raise InputError(f"{record.folder}: has no fully trained trial yet. Run `qatune resume`.")
    searched = stored_spec(record)
    leaders = [t for t in record.info.ranked(record.trials) if t.evaluations and not t.broken][:top]
    if chosen is not None:
        leaders = [_chosen(record, chosen, top)]
    references = list(filter(record.info.is_reference, record.trials))[:1]
    fresh = seeds is not None or top > 1
    used = max(trial.config["train.seed"] for trial in record.trials) + searched.search.seeds - 1

    found: list[Candidate] = []
    for trial in {each.number: each for each in (*leaders, *references, *others)}.values():
        config = TrialConfig.from_flat(trial.config)
        exported = single_spec(searched.name, searched.data, config, searched.resources)
        spec = load_spec(exported, changes, f"{record.folder}, trial {trial.number}")
        flat = spec.single().flat()
        first = max(used, flat["train.seed"]) + 1 if fresh else flat["train.seed"]
        count = seeds or 1
        trainings = [
            Trial(
                number=len(found) * count + n,
                state="interrupted",
                config=flat | {"train.seed": first + n},
            )
            for n in range(count)
        ]
        found.append(
            Candidate(trial.number, spec, trainings, trial in leaders, trial in references)
        )
    return found


def _chosen(record: RunRecord, number: int, top: int) -> Trial:
    trial = next((each for each in record.trials if each.number == number), None)
    if top > 1:
        raise InputError("give either --trial or --top.")
    if trial is None:
        raise InputError(
            f"--trial {number}: {record.folder} has {len(record.trials)} trials, from 0 up."
        )
    if trial.state in ("diverged", "collapsed"):
        raise InputError(f"--trial {number}: it {trial.state}, and would again. {trial.reason}")
    return trial


def default_candidate(
    record: RunRecord, selected: list[Candidate], changes: Overrides
) -> Candidate:
    """The default config, to be trained once. Raises `SpecError` if it is invalid in this spec.

    If one of `selected` has that config, that candidate is returned.
    """
    searched, first = stored_spec(record), selected[0].trainings[0].config
    best = next(trial for trial in record.trials if trial.number == selected[0].trial)
    needs = DataDefaults.model_validate(record.info.data.get("needs", {}))
    given = default_spec(searched, best.config, needs)
    spec = load_spec(given, changes, LABEL)
    config = spec.single().flat() | {"train.seed": first["train.seed"]}
    identity = TrialConfig.from_flat(config).identity()
    for each in selected:
        if TrialConfig.from_flat(each.trainings[0].config).identity() == identity:
            return each
    number = sum(len(each.trainings) for each in selected)
    training = Trial(number=number, state="interrupted", config=config)
    return Candidate(None, spec, [training], leader=False, reference=False)


def retraining_changes(searched: Spec, overrides: Overrides) -> Overrides:
    """The overrides of a retraining: the spec's `retrain` section, then `--set`."""
    given = read_overrides(overrides)
    for key, node in given:
        if key.partition(".")[0] == "search":
            raise node.place.error("a retraining searches nothing. Use --top and --seeds.")
        if key == "data.train_on_validation":
            raise node.place.error(f"`retrain` sets {key} itself, unless you give --no-refit.")
    length = {f"train.{key}": value for key, value in searched.retrain if value is not None}
    given = [(re.sub(r"^retrain\.", "train.", key), node) for key, node in given]
    return [*read_overrides(length), *given]
