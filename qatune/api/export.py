"""Exporting a model to ONNX, and checking the export against it."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from qa_models.data.examples.questions import Question
from qa_models.data.examples.repairs import for_scoring
from qa_models.data.schema.rows import ParsedSource
from qa_models.errors import InputError
from qa_models.inference.model import Model
from qa_models.onnx.runtime import ExportedModel, import_extra
from qa_models.scoring.metrics import rule_of
from qa_models.scoring.scoring_set import left_out_sentences, scoring_set
from qa_models.scoring.seen import SEEN_FILE, Seen
from qatune.api.load_model import load_model
from qatune.io.data_source import Data, data_name, read_data
from qatune.io.outputs import kinds
from qatune.io.outputs.targets import output_folder
from trainables.storage import Location

if TYPE_CHECKING:
    from qa_models.inference.trained_model import TrainedModel
    from qa_models.onnx.comparison import ModelStats

_MAX_QUESTIONS = 200  # of the user's data, to check the export on
_MAX_ONNX_BYTES = 2**31
_MAX_LOGIT_DIFFERENCE = 0.01  # a larger one is not rounding: the graph is wrong


@dataclass(frozen=True)
class ExportResult:
    """Where the export is, and how its answers, speed and size compare with the model's."""

    folder: Path
    int8: bool
    questions: int  # that both answered
    changed: int  # how many of their answers differ
    logit_difference: float  # the largest that was seen
    model: "ModelStats"
    export: "ModelStats"
    rule: str | None = None  # whose rules gave the two F1 scores, if there are any
    # Of the labelled questions that were given, those that F1 may rest on and those left out.
    question_counts: dict[str, int] | None = None

    def sentences(self) -> list[str]:
        model, export = self.model, self.export
        lines = [f"Answers: {self.changed:,} of {self.questions:,} differ from the model's."]
        if model.f1 is not None and export.f1 is not None:
            lines.append(
                f"F1: {export.f1:.1f}, against {model.f1:.1f}, by the rules of {self.rule}."
            )
        return [
            *lines,
            *left_out_sentences(self.question_counts, "test"),
            f"Time: {export.milliseconds:.1f} ms a question on one core, against "
            f"{model.milliseconds:.1f} ms.",
            f"Size: {export.bytes / 1e6:.2f} MB, against {model.bytes / 1e6:.2f} MB.",
            f"The export is in {self.folder}",
        ]


def export_onnx(
    model: Location | Model,
    out: str | Path,
    *,
    int8: bool = False,
    data: Data | None = None,
    columns: Mapping[str, str] | None = None,
    language: str | None = None,
    trust_code: bool = False,
    warn: Callable[[str], None] = warnings.warn,
    overwrite: bool = False,
    device: str = "auto",
) -> ExportResult:
    """Write a folder that `load_model` and `predict` run without torch.

    The export and the model then answer up to 200 questions of `data`, or else made-up ones.
    An earlier export is replaced. With `overwrite`, the folder may hold other files too.
    An export is made and timed on the CPU, so that is the only `device`.
    """
    target = output_folder(out, kinds.ONNX_EXPORT, [model, data], overwrite)
    for package in ("onnx", "onnxruntime"):
        import_extra(package)
    from qa_models.onnx import comparison

    if device not in ("auto", "cpu"):
        raise InputError(f"--device {device}: an ONNX export is made and run on the CPU.")
    trained = _trained(load_model(model, trust_code=trust_code, device="cpu"))
    seen = trained.provenance.seen([] if data is None else [data_name(data)])
    questions, counts = comparison.synthetic_questions(), None
    if data is not None:
        parsed = read_data(data, "test", columns, language)
        for note in [f"{data_name(data)}: {note}" for note in parsed.notes] + [*seen.notes]:
            warn(note)
        questions, counts = _sample(parsed, seen)
    weights = sum(map(len, trained.files().values()))
    if weights > _MAX_ONNX_BYTES:
        raise InputError(f"the model has {weights / 1e9:.1f} GB, and an ONNX file holds 2.1 GB.")
    with target.writing() as draft:
        exported, difference = _checked_export(trained, draft, int8)
        digests = (draft / SEEN_FILE).write_bytes(seen.to_json()) if len(seen.trained) else 0
        sizes = weights + digests, sum(path.stat().st_size for path in draft.iterdir())
        before, after, changed = comparison.compare(trained, exported, questions, sizes)
    if int8 and data is None:
        warn(
            "the export was checked on made-up questions. To see what --int8 does to your own "
            "answers, give some with --data (in Python, data=)."
        )
    rule = None if before.f1 is None else rule_of(for_scoring(questions))
    return ExportResult(
        target.path, int8, len(questions), changed, difference, before, after, rule, counts
    )


def _sample(parsed: ParsedSource, seen: Seen) -> tuple[list[Question], dict[str, int]]:
    """Evenly spaced questions to check the export on, and the counts of those left out.

    Questions that may not score the model are used only if there are no others, and then without
    their answers.
    """
    labelled = for_scoring(parsed.questions)
    kept = scoring_set(labelled, seen, parsed.marks_impossible)
    left_out = {q.id for q in labelled} - {q.id for q in kept.questions}
    questions = [q for q in parsed.questions if q.id not in left_out] or [
        replace(q, answers=(), unanswerable=False) for q in parsed.questions
    ]
    count = min(len(questions), _MAX_QUESTIONS)
    return [questions[n * len(questions) // count] for n in range(count)], kept.counts()


def _trained(model: Model) -> "TrainedModel":
    from qa_models.inference.trained_model import TrainedModel

    if not isinstance(model, TrainedModel):
        raise InputError("the model is an export already. Name the one that it was made from.")
    return model


def _checked_export(model: "TrainedModel", folder: Path, int8: bool) -> tuple[ExportedModel, float]:
    """Export the model, and measure the largest difference in logits.

    The graph is checked before it is quantised, while any difference is still a fault.
    """
    from qa_models.onnx import comparison
    from qa_models.onnx.folder import quantise_export, write_export

    name = model.source or f"the {model.config.name} reader"
    try:
        write_export(model, folder, int8)
        exported = ExportedModel.load(folder, threads=1)
        difference = comparison.logit_difference(model, exported)
        is_right = difference <= _MAX_LOGIT_DIFFERENCE
        if is_right and int8:
            quantise_export(folder)
            exported = ExportedModel.load(folder, threads=1)
            difference = comparison.logit_difference(model, exported)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # torch and ONNX Runtime raise many kinds, with no common base
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{name} cannot be exported for every batch size and length ({cause:.300})."
        ) from error
    if not is_right:
        raise InputError(
            f"{name} cannot be exported: the graph's logits are up to {difference:.3g} off. Its "
            "code may branch on a tensor's size or values, which a graph cannot follow."
        )
    return exported, difference
