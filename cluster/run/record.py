"""The run record: `run.json` and a folder for each trial. It is the only source of truth."""

import json
import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from cluster.run.links import refuse_links
from cluster.run.objective import Objective
from cluster.run.paired import is_clearly_better
from cluster.run.trial import BASELINE, Trial
from cluster.run.upgrade.records import FORMAT, named_rule, upgrade_info, upgrade_trial
from qa_models.errors import InputError
from trainables.state.progress import Point
from trainables.storage import Folder, LocalFolder, Location, open_folder

T = TypeVar("T")
# In a trial's folder, for each tracker: the history's last step, the rungs and the state sent.
TRACKED_FILE = "tracked.json"


class Untuned(BaseModel):
    """The scores of a base model that already answers questions, before any training."""

    em: float
    f1: float  # these two are on validation
    sample_f1: float  # on validation and some training questions, which compares the models better
    sample_questions: int
    dropped: bool = False  # whether it is so far behind the best that no trial starts from it


class RunInfo(BaseModel):
    format: int = FORMAT
    created: str
    spec: dict[str, Any]
    # The settings that may change, as `search` was last given them, and not as `resume` left them.
    given: dict[str, Any] | None = None
    searched: list[str]  # the dotted keys that vary
    versions: dict[str, str]
    # These three are empty until a driver has seen the data.
    rungs: list[int] = []  # in examples; the last is a trial's whole length
    data: dict[str, Any] = {}
    fingerprints: dict[str, str] = {}
    # Under `search.limits`: the latency in milliseconds and the parameters, by a digest of a shape.
    costs: dict[str, tuple[float, int]] = {}
    untuned: dict[str, Untuned] = {}  # by base model, best first
    seconds: float = 0.0  # spent searching, over all resumes
    # By trial number, if the scheduler uses them: the predicted final value of `search.metric`, and
    # its standard deviation. They are updated when a trial completes, and when the search ends.
    predictions: dict[int, tuple[float, float]] = {}
    sampler: str = ""  # the class of the Optuna sampler that the last driver was given, if any
    finished: bool = False
    error: str = ""  # why the last driver gave up
    suspects: list[int] | None = None  # the failed trials that this may explain; None for all

    @property
    def objective(self) -> Objective:
        search, tokenizers = self.spec["search"], self.data.get("tokenizers", 1)
        return Objective(
            search["metric"], search["rung_metric"], len(self.rungs) - 1, tokenizers == 1
        )

    @property
    def rule(self) -> str:
        """The name of the rules that give its validation scores."""
        return self.data.get("rule") or named_rule(self.spec)

    def merit(self, trial: Trial, rung: int) -> tuple[float, float, int]:
        return self.objective.merit(trial, rung)

    @property
    def dropped(self) -> list[str]:
        return [name for name, scores in self.untuned.items() if scores.dropped]

    def is_reference(self, trial: Trial) -> bool:
        """Whether it is `search.reference` or, in a spec without one, the usual fine-tuning."""
        return trial.listed == 0 if self.spec["search"]["reference"] else trial.proposer == BASELINE

    @property
    def favours_reference(self) -> bool:
        """Whether a config must beat the reference by more than noise to win.

        That is so for models that already answer, whose best trial is mostly the luckiest.
        """
        return bool(self.untuned) and self.spec["search"]["metric"] != "loss"

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """Best first. Only a trial that clearly beats a favoured reference comes before it."""
        ranked = self._by_prediction(trials)
        complete = [t for t in ranked if t.state == "completed"] if self.favours_reference else []
        if not (reference := next(filter(self.is_reference, complete), None)):
            return ranked
        rivals = [trial for trial in complete if trial is not reference]
        better = [trial for trial in rivals if is_clearly_better([trial], [reference], len(rivals))]
        first = {trial.number for trial in (*better, reference)}
        return [*better, reference, *(trial for trial in ranked if trial.number not in first)]

    def _by_prediction(self, trials: list[Trial]) -> list[Trial]:
        """Complete trials go by their predictions, where the search has made those."""
        ranked, sign = self.objective.ranked(trials), self.objective.sign
        predicted = [t for t in ranked if t.state == "completed" and t.number in self.predictions]
        if not predicted or predicted[0] is not ranked[0]:  # a killed driver left them out of date
            return ranked
        predicted.sort(key=lambda trial: -sign * self.predictions[trial.number][0])
        first = {trial.number for trial in predicted}
        return predicted + [trial for trial in ranked if trial.number not in first]


class _Format(BaseModel):
    """The part of `run.json` that every release has."""

    format: Any = None


def _readable(content: bytes) -> RunInfo | _Format:
    stated = _Format.model_validate_json(content)
    if stated.format not in range(1, FORMAT + 1):
        return stated
    return RunInfo.model_validate(upgrade_info(json.loads(content)))


def _trial(content: bytes) -> Trial:
    return upgrade_trial(Trial.model_validate_json(content))


_HISTORY = TypeAdapter(list[Point])


class TrialReader:
    """Reads a run's trials. Asked again, it reads only those that may have changed."""

    def __init__(self, run: Folder) -> None:
        self._folder = run / "trials"
        self._resting: dict[str, tuple[Hashable, Trial]] = {}  # by the name of its folder

    def read(self, notes: list[str]) -> list[Trial]:
        stamps = self._folder.stamps("trial.json")

        def current(name: str) -> Trial | None:
            stamp, known = self._resting.get(name, (None, None))
            if stamp is not None and stamp == stamps[name]:
                return known
            trial = _load(self._folder / name, "trial", _trial, notes)
            # A store's clock may count whole seconds, and a running trial can change twice in one.
            if trial and trial.state != "running":
                self._resting[name] = stamps[name], trial
            return trial

        with ThreadPoolExecutor(1 if isinstance(self._folder, LocalFolder) else 16) as pool:
            return sorted(filter(None, pool.map(current, stamps)), key=lambda trial: trial.number)


def open_run_folder(location: Location) -> Folder:
    """The folder of a run that exists already, and may have come from anywhere."""
    folder = open_folder(location)
    refuse_links(folder)
    return folder


def search_roots(run: Folder) -> list[Path]:
    """The folders from which to look for moved paths: the run's, and the working directory."""
    own = [Path(os.path.normpath(run.path.absolute()))] if isinstance(run, LocalFolder) else []
    return [*own, Path.cwd()]


def read_info(folder: Folder, notes: list[str] | None = None) -> RunInfo:
    info = _load(folder, "run", _readable, [] if notes is None else notes)
    if info is None:
        raise InputError(f"{folder}: is not a run, since it has no run.json.")
    if not isinstance(info, RunInfo):
        raise InputError(
            f"{folder}: has run format {info.format}, and this qatune reads formats up to "
            f"{FORMAT}. Upgrade qatune."
        )
    return info


class RunRecord:
    """`run.json` and each `trial.json` have a backup beside them, read if they are damaged."""

    def __init__(self, folder: Folder, info: RunInfo, trials: list[Trial]) -> None:
        self.folder = folder
        self.info = info
        self.trials = trials
        self.notes: list[str] = []  # on damage that was worked around
        self.from_backup = False  # whether `info` is that of run.backup.json

    @classmethod
    def open(cls, location: Location) -> "RunRecord":
        folder = open_run_folder(location)
        return cls.read(folder, TrialReader(folder))

    @classmethod
    def read(cls, folder: Folder, reader: TrialReader) -> "RunRecord":
        """`folder` is from `open_run_folder`."""
        notes: list[str] = []
        info = read_info(folder, notes)
        from_backup = bool(notes)
        trials = reader.read(notes)
        # A driver that was killed could not write down its time.
        info.seconds = max([info.seconds, *(t.spells[-1].ended for t in trials if t.spells)])
        record = cls(folder, info, trials)
        record.notes, record.from_backup = notes, from_backup
        return record

    def save_info(self) -> None:
        content = json.dumps(self.info.model_dump(), indent=1, allow_nan=False).encode()
        for name in ("run.backup.json", "run.json"):
            self.folder.write(name, content)

    def backed_up_spec(self) -> dict[str, Any]:
        """The spec as qatune last wrote it, whatever was since done to run.json."""
        try:
            return dict(upgrade_info(self.folder.read_json("run.backup.json"))["spec"])
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return self.info.spec

    def trial_folder(self, trial: Trial) -> Folder:
        return self.folder / "trials" / f"{trial.number:04d}"

    def checkpoints(self, trial: Trial) -> Folder:
        return self.trial_folder(trial) / "checkpoints"

    def save_trial(self, trial: Trial, backup: bool = True) -> None:
        content = trial.model_dump_json(indent=1).encode()
        if backup:
            self.trial_folder(trial).write("trial.backup.json", content)
        self.trial_folder(trial).write("trial.json", content)

    def history(self, trial: Trial) -> list[Point]:
        """Empty if there is none, or it is damaged: no decision rests on it."""
        try:
            return _load(self.trial_folder(trial), "history", _HISTORY.validate_json, []) or []
        except InputError as error:
            self.notes.append(str(error))
            return []

    def winner(self) -> Trial | None:
        """The best fully trained trial."""
        completed = [trial for trial in self.trials if trial.state == "completed"]
        return self.info.ranked(completed)[0] if completed else None


def _load(folder: Folder, stem: str, parse: Callable[[bytes], T], notes: list[str]) -> T | None:
    """None if neither the file nor its backup exists."""
    damage = None
    for name in (f"{stem}.json", f"{stem}.backup.json"):
        try:
            found = parse(folder.read(name))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise InputError(f"{folder / name}: cannot be read ({error.strerror}).") from None
        except ValidationError as error:
            detail = error.errors()[0]
            cause = " ".join([*map(str, detail["loc"]), detail["msg"]])
            damage = damage or f"{folder / name}: is damaged ({cause})"
            continue
        if damage:
            notes.append(f"{damage}, so its backup was read.")
        return found
    if damage:
        way_out = " Remove the trial's folder to go on without it." if stem == "trial" else ""
        raise InputError(f"{damage}.{way_out}")
    return None
