"""The run record: `run.json` and a folder for each trial. It is the only source of truth."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from cluster.settings import Metric
from qa_models.errors import InputError
from trainables.progress import Evaluation, Point, Progress
from trainables.storage import Folder, LocalFolder, Location, open_folder

FORMAT = 1
T = TypeVar("T")


class Spell(BaseModel):
    """A stretch for which a trial held a slot, in seconds of the search's own time."""

    began: float
    ended: float
    node: str = ""


class Trial(Progress):
    number: int
    config: dict[str, Any]  # flat, with every default filled in
    listed: int | None = None  # its position among the configs that the spec lists to try first
    recipe: bool = False  # whether it is a model's known recipe
    origin: str | None = None  # the earlier run and trial that it was taken over from
    spells: list[Spell] = Field(default_factory=list)

    def at(self, rung: int) -> Evaluation | None:
        """The scores at a rung, counted from 0."""
        return self.evaluations[rung] if rung < len(self.evaluations) else None


class RunInfo(BaseModel):
    format: int = FORMAT
    created: str
    spec: dict[str, Any]
    searched: list[str]  # the dotted keys that vary
    versions: dict[str, str]
    # These three are empty until a driver has seen the data.
    rungs: list[int] = []  # in examples; the last is a trial's whole length
    data: dict[str, Any] = {}
    fingerprints: dict[str, str] = {}
    seconds: float = 0.0  # spent searching, over all resumes
    finished: bool = False
    error: str = ""  # why the last driver gave up

    def merit(self, trial: Trial, rung: int) -> tuple[float, float, int]:
        """Sorts the trials that reached one rung, best first, with ties broken."""
        search, scores = self.spec["search"], trial.evaluations[rung]
        metric: Metric = search["metric" if rung == len(self.rungs) - 1 else "rung_metric"]
        first = scores.loss if metric == "loss" else -getattr(scores, metric)
        losses_compare = self.data.get("tokenizers", 1) == 1
        return first, scores.loss if losses_compare else -scores.em, trial.number

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """Best first: by the rung reached, then by the score there. Broken trials come last."""

        def key(trial: Trial) -> tuple[Any, ...]:
            reached = len(trial.evaluations)
            merit = (
                self.merit(trial, reached - 1) if reached else (-trial.examples, 0, trial.number)
            )
            return trial.broken, -reached, merit

        return sorted(trials, key=key)


_INFO, _TRIAL = TypeAdapter(RunInfo), TypeAdapter(Trial)
_HISTORY, _ANY = TypeAdapter(list[Point]), TypeAdapter(dict[str, Any])


class RunRecord:
    """`run.json` and each `trial.json` have a backup beside them, read if they are damaged."""

    def __init__(self, folder: Folder, info: RunInfo, trials: list[Trial]) -> None:
        self.folder = folder
        self.info = info
        self.trials = trials
        self.notes: list[str] = []  # on damage that was worked around

    @classmethod
    def open(cls, location: Location) -> "RunRecord":
        folder = open_folder(location)
        notes: list[str] = []
        stored = _load(folder, "run", _ANY, notes)
        if stored is None:
            raise InputError(f"{location}: is not a run, since it has no run.json.")
        if stored.get("format") != FORMAT:
            raise InputError(
                f"{location}: has run format {stored.get('format')}, and this qatune reads format "
                f"{FORMAT}. Upgrade qatune."
            )
        info = cast(RunInfo, _load(folder, "run", _INFO, []))
        folders = [folder / "trials" / name for name in (folder / "trials").names()]
        with ThreadPoolExecutor(1 if isinstance(folder, LocalFolder) else 16) as pool:
            found = pool.map(lambda each: _load(each, "trial", _TRIAL, notes), folders)
            trials = sorted(filter(None, found), key=lambda trial: trial.number)
        # A driver that was killed could not write down its time.
        info.seconds = max([info.seconds, *(t.spells[-1].ended for t in trials if t.spells)])
        record = cls(folder, info, trials)
        record.notes = notes
        return record

    def save_info(self) -> None:
        for name in ("run.backup.json", "run.json"):
            self.folder.write_json(name, self.info.model_dump())

    def backed_up_spec(self) -> dict[str, Any]:
        """The spec as qatune last wrote it, whatever was since done to run.json."""
        try:
            return self.folder.read_json("run.backup.json")["spec"]
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return self.info.spec

    def trial_folder(self, trial: Trial) -> Folder:
        return self.folder / "trials" / f"{trial.number:04d}"

    def checkpoints(self, trial: Trial) -> Folder:
        return self.trial_folder(trial) / "checkpoints"

    def save_trial(self, trial: Trial, backup: bool = True) -> None:
        content = trial.model_dump_json(indent=1).encode()
        for name in ("trial.backup.json", "trial.json")[not backup :]:
            self.trial_folder(trial).write(name, content)

    def history(self, trial: Trial) -> list[Point]:
        """Empty if there is none, or it is damaged: no decision rests on it."""
        try:
            return _load(self.trial_folder(trial), "history", _HISTORY, []) or []
        except InputError as error:
            self.notes.append(str(error))
            return []

    def winner(self) -> Trial | None:
        """The best fully trained trial."""
        completed = [trial for trial in self.trials if trial.state == "completed"]
        return self.info.ranked(completed)[0] if completed else None


def _load(folder: Folder, stem: str, adapter: TypeAdapter[T], notes: list[str]) -> T | None:
    """None if neither the file nor its backup exists."""
    damage = None
    for name in (f"{stem}.json", f"{stem}.backup.json"):
        try:
            found = adapter.validate_json(folder.read(name))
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
        way_out = " Remove the trial's folder to go on without it." * (stem == "trial")
        raise InputError(f"{damage}.{way_out}")
    return None
