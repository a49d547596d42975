"""Training one config into a model folder, without Ray: `train` and `retrain`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cluster.plan import Plan, make_plan
from cluster.record import RunRecord, driving
from cluster.spec import SpecSource, load_spec, single_spec
from qa_models.answering import summarise
from qa_models.data.sources import read_questions
from qa_models.errors import InputError
from qa_models.trained import TrainedModel
from search_spaces.loading import dump
from search_spaces.overrides import Overrides, read_overrides
from trainables import checkpoints
from trainables.config import TrialConfig
from trainables.process import training_process
from trainables.progress import Point, Progress, State
from trainables.storage import Folder
from trainables.training import Training

Scores = dict[str, float]  # em, f1 and loss
# Called every few seconds with the progress, the history and the number of steps in all.
OnProgress = Callable[[Progress, list[Point], int], None]


@dataclass(frozen=True)
class TrainResult:
    """The folder holds a model only if `state` is "completed"; otherwise `reason` says why not."""

    folder: Path
    progress: Progress
    history: list[Point]
    test: Scores | None
    notes: list[str]

    @property
    def state(self) -> State:
        return self.progress.state

    @property
    def reason(self) -> str:
        return self.progress.reason

    @property
    def validation(self) -> Scores | None:
        if self.state != "completed":
            return None
        return self.progress.evaluations[-1].model_dump(include={"em", "f1", "loss"})

    def summary(self) -> dict[str, Any]:
        progress = self.progress
        return progress.model_dump() | {
            "examples_per_second": progress.examples / max(progress.train_seconds, 1e-9),
            "validation": self.validation,
            "test": self.test,
            "notes": self.notes,
        }


def train(
    spec: SpecSource,
    out: str | Path,
    overrides: Overrides = (),
    on_progress: OnProgress | None = None,
) -> TrainResult:
    """Train the one config of `spec`, score it, and write the model folder `out`.

    An interrupted training goes on from its checkpoint when it is called again.
    """
    loaded = load_spec(spec, overrides)
    loaded.single()
    folder = Folder(Path(out).expanduser().absolute())
    if folder.path.is_file() or (folder.names() and not _unfinished(folder)):
        raise InputError(f"{out}: already exists, and is never overwritten. Choose another --out.")
    plan = make_plan(loaded)
    if folder.names() and not _same_training(folder, plan):
        raise InputError(f"{out}: holds another, unfinished training. Choose another --out.")
    with driving(folder):
        return _train(plan, folder, on_progress)


def retrain(
    run: str | Path, overrides: Overrides = (), on_progress: OnProgress | None = None
) -> TrainResult:
    """Train a run's winner again, score it on test, and write the model to `RUN/best`.

    An earlier `best` is kept as `best-1`, `best-2` and so on, and stays `best` if this one fails.
    """
    record = RunRecord.open(Path(run))
    winner = record.winner()
    if winner is None:
        raise InputError(f"{run}: has no fully trained trial yet. Run `qatune resume {run}`.")
    label = str(record.folder / "run.json")
    searched = load_spec(record.info.spec, label=label)
    config = TrialConfig.from_flat(winner.config)
    exported = single_spec(searched.name, searched.data, config, searched.resources)
    changes = read_overrides(overrides)
    length = {f"train.{key}": value for key, value in searched.retrain if value is not None}
    plan = make_plan(load_spec(exported, [*read_overrides(length), *changes], label))
    plan.spec.single()
    record.check_data(
        plan.fingerprints, apart_from={key.removeprefix("data.") for key, _ in changes}
    )

    draft, best = record.folder / "retraining", record.folder / "best"
    with driving(draft):
        if not (_unfinished(draft) and _same_training(draft, plan)):
            for name in draft.names():
                (draft / name).delete()
        result = _train(plan, draft, on_progress)
    if result.state != "completed":
        return result
    if best.path.exists():
        taken = set(record.folder.names())
        number = next(n for n in range(1, len(taken) + 2) if f"best-{n}" not in taken)
        best.path.rename(record.folder.path / f"best-{number}")
    draft.path.rename(best.path)
    return replace(result, folder=best.path)


def _unfinished(folder: Folder) -> bool:
    return folder.has("training.json") and not folder.has("result.json")


def _identity(plan: Plan) -> dict[str, Any]:
    return {"config": plan.spec.single().flat(), "data": plan.data.folder.name}


def _same_training(folder: Folder, plan: Plan) -> bool:
    return folder.read_json("training.json") == _identity(plan)


def _train(plan: Plan, folder: Folder, on_progress: OnProgress | None) -> TrainResult:
    spec, config = plan.spec, plan.spec.single()
    folder.write_json("training.json", _identity(plan))
    folder.write(
        "spec.yaml", dump(single_spec(spec.name, spec.data, config, spec.resources)).encode()
    )
    training = Training(config, plan.data, plan.rungs, spec.resources.threads)
    for _ in checkpoints.in_pieces(training, folder / "checkpoints"):
        if on_progress:
            on_progress(training.progress, training.history, training.schedule.total_steps)

    test = None
    if training.progress.state == "completed":
        model = TrainedModel(config.model, training.scored_reader, plan.data.lexicon())
        for name, content in model.files().items():
            folder.write(name, content)
        if spec.data.test:
            questions = read_questions(spec.data.test, "test")
            with training_process(training.threads, training.device):
                test = summarise(questions, model.answer_all(questions))
    result = TrainResult(folder.path, training.progress, training.history, test, plan.notes)
    folder.write_json("history.json", training.report()["history"], indent=None)
    folder.write_json("result.json", result.summary())
    (folder / "checkpoints").delete()
    (folder / "training.json").delete()
    return result
