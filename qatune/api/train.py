"""`train`: one config into a model folder, without Ray."""

import json
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from cluster.backends.trial_resources import TrialResources, whole_machine
from cluster.run.lease import driving, removed_if_unused
from cluster.run.moves import open_spec
from cluster.spec.plan import Plan, make_plan
from cluster.spec.settings import Resources
from cluster.spec.spec import SpecSource
from cluster.workflows.model_folder import plain_history, write_model
from qa_models.devices import checked_device
from qa_models.errors import InputError
from qa_models.inference.answers import by_id, summarise
from qa_models.scoring.metrics import no_answer_scores, no_answer_sentences, rule_of
from qa_models.scoring.scoring_set import result_sentences
from qa_models.scoring.seen import SEEN_FILE
from qatune.io.outputs import kinds
from qatune.io.outputs.inputs import spec_inputs
from qatune.io.outputs.targets import OutputFolder, output_folder
from qatune.io.progress import TrainingMeter
from search_spaces.overrides import Overrides
from search_spaces.tree import renamed
from trainables.state.progress import Point, Progress, State
from trainables.storage import LocalFolder, open_folder
from trainables.system.process import release_memory, training_process
from trainables.system.signals import deferred_signals
from trainables.training import checkpoints, data_parallel
from trainables.training.trainer import Trainer

Scores = dict[str, float]  # em, f1 and loss
# Called every few seconds with the progress, the history and the number of steps in all.
OnProgress = Callable[[Progress, list[Point], int], None]
_WORKING_FILES = _CHECKPOINTS, _UNFINISHED = "checkpoints", "training.json"


@dataclass(frozen=True)
class TrainResult:
    """The outcome of `train`.

    The folder holds a model only if `state` is "completed"; otherwise `reason` says why not.
    """

    folder: Path
    progress: Progress
    history: list[Point]
    test: Scores | None
    notes: list[str]
    validation_rule: str  # whose rules gave the scores
    test_rule: str | None = None
    left_out: dict[str, Any] = field(default_factory=dict)  # question_counts and test_note
    trained_on_validation: bool = False
    no_answer: dict[str, Any] | None = None  # on test data if there is any, or else on validation

    def __repr__(self) -> str:
        outcome = self.sentences() if self.state == "completed" else [self.reason]
        return "\n".join([f"<TrainResult {self.folder}: {self.state}>", *outcome])

    @property
    def state(self) -> State:
        return self.progress.state

    @property
    def reason(self) -> str:
        return self.progress.reason

    @property
    def validation(self) -> Scores | None:
        has_scores = self.state == "completed" and not self.trained_on_validation
        return self.progress.evaluations[-1].scores() if has_scores else None

    def summary(self) -> dict[str, Any]:
        scores = {"validation": self.validation, "test": self.test, "notes": self.notes}
        scores["no_answer"] = self.no_answer
        rules = {"validation_rule": self.validation_rule, "test_rule": self.test_rule}
        scores |= {"evaluations": []} if self.trained_on_validation else {}
        return self.progress.summary() | scores | rules | self.left_out

    def sentences(self) -> list[str]:
        return [
            f"It scores {scores['em']:.2f} EM and {scores['f1']:.2f} F1 on {name}, "
            f"by the rules of {rule}."
            for name, scores, rule in (
                ("validation", self.validation, self.validation_rule),
                ("test", self.test, self.test_rule),
            )
            if scores
        ] + [*no_answer_sentences(self.no_answer), *result_sentences(self.left_out)]


def train(
    spec: SpecSource,
    out: str | Path,
    overrides: Overrides = (),
    on_progress: OnProgress | None = None,
    *,
    overwrite: bool = False,
    device: str = "auto",
) -> TrainResult:
    """Train the one config of `spec`, score it, and write the model folder `out`.

    An interrupted training goes on from its checkpoint when it is called again. Without an
    `on_progress`, progress goes to standard error. With `overwrite`, `out` may hold a model,
    which stays until the new one is complete, or other files. `device` is `cpu`, `cuda` or
    `cuda:NUMBER`. `auto` takes a GPU if there is one, unless the spec has `resources.gpus: 0`.
    """
    loaded, folder = open_spec(spec, overrides), open_folder(out)
    config = loaded.single()
    if not isinstance(folder, LocalFolder):
        raise InputError(f"{out}: `train` writes to a folder of this machine.")
    chosen = _device(loaded.resources, device)
    inputs, earlier = spec_inputs(spec, loaded), _unfinished(folder)
    target = output_folder(out, kinds.MODEL, inputs, overwrite or earlier is not None)
    for name in _WORKING_FILES:
        if earlier is None and folder.has(name):
            raise InputError(f"{folder / name}: is in the way of the training's own. Move it.")
    plan = make_plan(loaded)
    if plan.data.folds > 1:
        plan.notes.append("data.folds: `train` trains once, and validates on the first fold.")
    # The data's identity covers the base model's content, so that model may be moved.
    flat = renamed(config.flat(), {config.start: "start"} if config.start else {})
    begun = {"config": flat, "data": plan.data.identity}
    is_another = earlier not in (None, json.loads(json.dumps(begun)))
    if is_another and not overwrite:
        raise InputError(
            f"{out}: holds another, unfinished training. Choose another --out, or discard that "
            "one with --overwrite (in Python, overwrite=True)."
        )
    with (
        removed_if_unused(folder),
        driving(folder),
        TrainingMeter(
            None if loaded.data.train_on_validation else plan.data.summary["rule"]
        ) as meter,
        meter.showing_notes(),
        torch.cuda.device(chosen) if chosen.index is not None else nullcontext(),
    ):
        if is_another:
            (folder / _CHECKPOINTS).delete()
        try:
            folder.write_json(_UNFINISHED, begun)
            result = _train(plan, folder, target, chosen, on_progress or meter)
        except BaseException:
            if not checkpoints.has_whole(folder / _CHECKPOINTS):  # nothing to resume from
                _delete_working_files(folder)
            raise
        finally:
            data_parallel.stop_workers()
            release_memory()
        _delete_working_files(folder)
    return result


def _device(resources: Resources, name: str) -> torch.device:
    declines_gpus = "gpus" in resources.model_fields_set and not resources.gpus
    return checked_device("cpu" if name == "auto" and declines_gpus else name)


def _unfinished(folder: LocalFolder) -> dict[str, Any] | None:
    """The config and the data of the training that was interrupted in `folder`, if one was."""
    with suppress(OSError, ValueError):
        found = folder.read_json(_UNFINISHED)
        if isinstance(found, dict) and found.keys() >= {"config", "data"}:
            return found
    return None


def _delete_working_files(folder: LocalFolder) -> None:
    with deferred_signals():
        for name in _WORKING_FILES:
            (folder / name).delete()


def _train(
    plan: Plan,
    folder: LocalFolder,
    target: OutputFolder,
    device: torch.device,
    on_progress: OnProgress,
) -> TrainResult:
    spec, config = plan.spec, plan.spec.single()
    slot, on_gpu = whole_machine(plan, TrialResources(spec.resources)), device.type != "cpu"
    # One process for each GPU makes sense only on all of them.
    is_as_asked = device.index is None and (on_gpu or not spec.resources.gpus)
    processes = slot.processes if is_as_asked else 1
    trainer = Trainer(config, plan.data, plan.rungs, slot.threads, on_gpu, processes)
    checkpoints.restore(trainer, folder / _CHECKPOINTS)
    progress, history = trainer.progress, trainer.history
    for _ in checkpoints.train_with_checkpoints(trainer, folder / _CHECKPOINTS):
        on_progress(progress, history, trainer.schedule.total_steps)

    rule = plan.data.summary["rule"]
    if progress.state != "completed":
        result = TrainResult(folder.path, progress, history, None, plan.notes, rule)
        if not kinds.is_model(folder.path):  # an earlier model stays, with its own result
            with target.writing() as draft:
                LocalFolder(draft).write_json("history.json", plain_history(history), indent=None)
                LocalFolder(draft).write_json("result.json", result.summary())
        return result
    model, test, test_rule, no_answer = trainer.model(), None, None, None
    test_set = plan.test_set()
    questions = test_set.questions if test_set else []
    if not (questions or spec.data.train_on_validation):
        validation = plan.data.validation_questions
        questions = validation if any(question.unanswerable for question in validation) else []
    if questions:
        with training_process(trainer.threads, trainer.device):
            found = model.answer_all(questions)
        no_answer = no_answer_scores(questions, by_id(questions, found))
        if test_set and test_set.questions:
            test, test_rule = summarise(questions, found), rule_of(questions)
    counts = plan.question_counts(test_set)
    scores = test, plan.notes, rule, test_rule, counts, spec.data.train_on_validation, no_answer
    result = TrainResult(folder.path, progress, history, *scores)
    documents = {"history": plain_history(history), "result": result.summary()}
    if on_gpu and not spec.resources.gpus:  # or the saved spec would keep `train` to the CPU
        resources = spec.resources.model_copy(update={"gpus": "auto"})
        plan = replace(plan, spec=replace(spec, resources=resources))
    with target.writing() as draft:
        (draft / SEEN_FILE).write_bytes(plan.seen(config.start).to_json())
        write_model(LocalFolder(draft), model, plan, config, documents, result.sentences())
    return result
