"""`train`, `retrain`, `predict` and `evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import qatune
from cluster.settings import show_duration
from qatune.cli.options import (
    Format,
    FormatOption,
    RunArgument,
    SetOption,
    SpecArgument,
    print_json,
)
from qatune.cli.progress import TrainingDisplay
from qatune.cli.terminal import say

if TYPE_CHECKING:
    from qatune.training import TrainResult


def train(
    spec: SpecArgument,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new folder for the model.")],
    changes: SetOption = None,
    output: FormatOption = Format.text,
) -> None:
    """Train one config, without Ray."""
    _show(qatune.train(spec, out, changes or (), TrainingDisplay()), output)


def retrain(
    run: RunArgument, changes: SetOption = None, output: FormatOption = Format.text
) -> None:
    """Train a run's winner again, score it on test, and write RUN/best."""
    _show(qatune.retrain(run, changes or (), TrainingDisplay()), output)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From train or retrain.")],
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="Questions.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="For {id: answer}.")] = None,
    question: Annotated[str | None, typer.Option(help="One question, in place of DATA.")] = None,
    context: Annotated[str | None, typer.Option(help="The text that holds its answer.")] = None,
    output: FormatOption = Format.text,
) -> None:
    """Answer a file of questions, or one question."""
    if data is not None and question is None and context is None:
        answers = qatune.predict(model, data, out)
        if out is None or output is Format.json:
            print_json(answers)
        else:
            say(f"Wrote {len(answers):,} answers to {out}")
    elif data is None and out is None and question is not None and context is not None:
        found = qatune.load_model(model).answer(question, context)
        if output is Format.json:
            print_json({key: value for key, value in asdict(found).items() if key != "loss"})
        else:
            say(found.answer)
    else:
        raise qatune.InputError("give either DATA (with --out), or both --question and --context.")


def evaluate(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Questions with their answers.")],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="{id: answer}.")],
    first_answer_only: Annotated[
        bool, typer.Option("--first-answer-only", help="Score against one answer, not the best.")
    ] = False,
    output: FormatOption = Format.text,
) -> None:
    """Score predictions with SQuAD's exact match and F1."""
    scores = qatune.evaluate(data, predictions, first_answer_only)
    if output is Format.json:
        print_json(asdict(scores))
    else:
        say(f"EM {scores.em:.4f}  F1 {scores.f1:.4f}  on {scores.questions:,} questions")
        if scores.missing:
            say(f"{scores.missing:,} of them have no prediction and score 0.")


def _show(result: "TrainResult", output: Format) -> None:
    summary = result.summary()
    for note in result.notes:
        say(f"warning: {note}", stderr=True)
    if output is Format.json:
        print_json(summary | {"model": str(result.folder)})
    elif result.state == "completed":
        say(
            f"Trained on {summary['examples']:,} examples in "
            f"{show_duration(summary['seconds'])}, {summary['examples_per_second']:.0f} a second."
        )
        for name in ("validation", "test"):
            if scores := summary[name]:
                say(f"{name:10}  EM {scores['em']:.2f}  F1 {scores['f1']:.2f}")
        say(f"The model is in {result.folder}")
    if result.state != "completed":
        say(f"error: the training ended as {result.state}. {result.reason}", stderr=True)
        raise typer.Exit(1)
