"""The run record: `run.json` and a folder for each trial. It is the only source of truth."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from cluster.settings import Metric
from qa_models.errors import InputError
from trainables.progress import Evaluation, Point, Progress
from trainables.storage import Folder

FORMAT = 1
T = TypeVar("T")
_LOCK = ".driver.lock"
_HISTORY = TypeAdapter(list[Point])


class Spell(BaseModel):
    """A stretch for which a trial held a slot, in seconds of the search's own time."""

    began: float
    ended: float
    node: str = ""


class Trial(Progress):
    number: int
    config: dict[str, Any]  # flat, with every default filled in
    listed: int | None = None  # its position among the configs that the spec lists to try first
    spells: list[Spell] = Field(default_factory=list)

    def at(self, rung: int) -> Evaluation | None:
        """The scores at a rung, counted from 0."""
        return self.evaluations[rung] if rung < len(self.evaluations) else None


class RunInfo(BaseModel):
    format: int = FORMAT
    created: str
    spec: dict[str, Any]
    searched: list[str]  # the dotted keys that vary
    rungs: list[int]  # in examples; the last is a trial's whole length
    data: dict[str, Any]
    fingerprints: dict[str, str]
    versions: dict[str, str]
    seconds: float = 0.0  # spent searching, over all resumes
    finished: bool = False

    def merit(self, trial: Trial, rung: int) -> tuple[float, float, int]:
        """Sorts the trials that reached one rung, best first, with ties broken."""
        search, scores = self.spec["search"], trial.evaluations[rung]
        metric: Metric = search["metric" if rung == len(self.rungs) - 1 else "rung_metric"]
        first = scores.loss if metric == "loss" else -getattr(scores, metric)
        return first, scores.loss, trial.number

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """Best first: by the rung reached, then by the score there. Broken trials come last."""

        def key(trial: Trial) -> tuple[Any, ...]:
            reached = len(trial.evaluations)
            merit = (
                self.merit(trial, reached - 1) if reached else (-trial.examples, 0, trial.number)
            )
            return trial.broken, -reached, merit

        return sorted(trials, key=key)


class RunRecord:
    def __init__(self, folder: Folder, info: RunInfo, trials: list[Trial]) -> None:
        self.folder = folder
        self.info = info
        self.trials = trials

    @classmethod
    def open(cls, path: Path) -> "RunRecord":
        folder = Folder(path.expanduser().absolute())
        if not folder.has("run.json"):
            raise InputError(f"{path}: is not a run, since it has no run.json.")
        stored = _load(folder, "run.json", TypeAdapter(dict[str, Any]))
        if stored.get("format") != FORMAT:
            raise InputError(
                f"{path}: has run format {stored.get('format')}, and this qatune reads format "
                f"{FORMAT}. Upgrade qatune."
            )
        folders = [folder / "trials" / name for name in (folder / "trials").names()]
        adapter = TypeAdapter(Trial)
        trials = [_load(each, "trial.json", adapter) for each in folders if each.has("trial.json")]
        info = _load(folder, "run.json", TypeAdapter(RunInfo))
        return cls(folder, info, sorted(trials, key=lambda trial: trial.number))

    def save_info(self) -> None:
        self.folder.write_json("run.json", self.info.model_dump())

    def trial_folder(self, trial: Trial) -> Folder:
        return self.folder / "trials" / f"{trial.number:04d}"

    def checkpoints(self, trial: Trial) -> Folder:
        return self.trial_folder(trial) / "checkpoints"

    def save_trial(self, trial: Trial, history: list[dict[str, Any]] | None = None) -> None:
        if history is not None:
            self.trial_folder(trial).write_json("history.json", history, indent=None)
        self.trial_folder(trial).write_json("trial.json", trial.model_dump())

    def history(self, trial: Trial) -> list[Point]:
        folder = self.trial_folder(trial)
        return _load(folder, "history.json", _HISTORY) if folder.has("history.json") else []

    def winner(self) -> Trial | None:
        """The best fully trained trial."""
        completed = [trial for trial in self.trials if trial.state == "completed"]
        return self.info.ranked(completed)[0] if completed else None

    def check_data(self, fingerprints: dict[str, str], apart_from: set[str]) -> None:
        """Refuse data whose content is not what the run was started on."""
        for role, before in self.info.fingerprints.items():
            if role not in apart_from and fingerprints.get(role) != before:
                raise InputError(
                    f"{self.folder}: data.{role} ({self.info.spec['data'][role]}) has changed "
                    "since the search began. Put the original back, or start a new search."
                )

    def has_driver(self) -> bool:
        if not self.folder.has(_LOCK):
            return False
        try:
            with FileLock(self.folder.path / _LOCK, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:  # a read-only copy
            return False


@contextmanager
def driving(folder: Folder) -> Iterator[None]:
    """Hold a folder's lock. The system frees it when its holder dies, however that happens."""
    lock = FileLock(folder.path / _LOCK, timeout=1)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder}: another qatune is working on it. Wait, or stop it.") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}).") from None
    try:
        yield
    finally:
        lock.release()


def _load(folder: Folder, name: str, adapter: TypeAdapter[T]) -> T:
    try:
        return adapter.validate_json(folder.read(name))
    except OSError as error:
        raise InputError(f"{folder / name}: cannot be read ({error.strerror}).") from None
    except ValidationError as error:
        detail = error.errors()[0]
        where = ".".join(map(str, detail["loc"]))
        raise InputError(f"{folder / name}: is damaged ({where} {detail['msg']}).") from None
