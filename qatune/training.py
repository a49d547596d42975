"""`train`: one config into a model folder, without Ray."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster.backends.packings import Packings, whole_machine
from cluster.run.lease import driving
from cluster.search.observer import Observer
from cluster.spec.plan import Plan, make_plan
from cluster.spec.spec import SpecSource, load_spec
from cluster.workflows.model_folder import plain_history, write_model
from qa_models.answering import summarise
from qa_models.errors import InputError
from qatune.meters import TrainingMeter
from search_spaces.overrides import Overrides
from trainables import checkpoints, ranks
from trainables.process import training_process
from trainables.progress import Point, Progress, State
from trainables.storage import LocalFolder, open_folder
from trainables.training import Training

Scores = dict[str, float]  # em, f1 and loss
# Called every few seconds with the progress, the history and the number of steps in all.
OnProgress = Callable[[Progress, list[Point], int], None]
_UNFINISHED = "training.json"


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
        return self.progress.evaluations[-1].scores() if self.state == "completed" else None

    def summary(self) -> dict[str, Any]:
        scores = {"validation": self.validation, "test": self.test, "notes": self.notes}
        return self.progress.summary() | scores

    def sentences(self) -> list[str]:
        return [
            f"It scores {scores['em']:.2f} EM and {scores['f1']:.2f} F1 on {name}."
            for name, scores in (("validation", self.validation), ("test", self.test))
            if scores
        ]


def train(
    spec: SpecSource,
    out: str | Path,
    overrides: Overrides = (),
    on_progress: OnProgress | None = None,
) -> TrainResult:
    """Train the one config of `spec`, score it, and write the model folder `out`.

    An interrupted training goes on from its checkpoint when it is called again. Without an
    `on_progress`, progress goes to standard error.
    """
    loaded, folder = load_spec(spec, overrides), open_folder(out)
    config = loaded.single()
    if not isinstance(folder, LocalFolder):
        raise InputError(f"{out}: `train` writes to a folder of this machine.")
    if folder.path.is_file() or (folder.names() and not folder.has(_UNFINISHED)):
        raise InputError(f"{out}: already exists, and is never overwritten. Choose another --out.")
    plan = make_plan(loaded)
    begun = {"config": config.flat(), "data": plan.data.identity}
    if folder.names() and folder.read_json(_UNFINISHED) != json.loads(json.dumps(begun)):
        raise InputError(f"{out}: holds another, unfinished training. Choose another --out.")
    with driving(folder), TrainingMeter() as meter:
        folder.write_json(_UNFINISHED, begun)
        try:
            result = _train(plan, folder, on_progress or meter, meter)
        finally:
            ranks.dismiss()
        (folder / _UNFINISHED).delete()
        (folder / "checkpoints").delete()
    return result


def _train(
    plan: Plan, folder: LocalFolder, on_progress: OnProgress, observer: Observer
) -> TrainResult:
    spec, config = plan.spec, plan.spec.single()
    slot = whole_machine(plan, Packings(spec.resources, observer))
    training = Training(config, plan.data, plan.rungs, slot.threads, processes=slot.processes)
    checkpoints.restore(training, folder / "checkpoints")
    progress, history = training.progress, training.history
    for _ in checkpoints.in_pieces(training, folder / "checkpoints"):
        on_progress(progress, history, training.schedule.total_steps)

    if progress.state != "completed":
        result = TrainResult(folder.path, progress, history, None, plan.notes)
        folder.write_json("history.json", plain_history(history), indent=None)
        folder.write_json("result.json", result.summary())
        return result
    model, test = training.model(), None
    if spec.data.test:
        questions, _ = spec.data.read_test()
        with training_process(training.threads, training.device):
            test = summarise(questions, model.answer_all(questions))
    result = TrainResult(folder.path, progress, history, test, plan.notes)
    documents = {"history": plain_history(history), "result": result.summary()}
    write_model(folder, model, spec, config, documents, result.sentences())
    return result
