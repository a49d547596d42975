"""`train`, `retrain`, `predict` and `evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import qatune
from cluster.logs import get_logger
from cluster.spec.settings import show_duration
from qatune.cli.cluster_commands import show_submitted
from qatune.cli.json_output import print_json
from qatune.cli.options import (
    AnyAddressOption,
    ColumnOption,
    DeviceOption,
    Format,
    FormatOption,
    LanguageOption,
    OverwriteOption,
    RunArgument,
    SetOption,
    SpecArgument,
    TrustCodeOption,
    is_stdout,
    named_columns,
)
from qatune.cli.terminal import say
from trainables.storage import Location

if TYPE_CHECKING:
    from qa_models.inference.model import Model
    from qa_models.scoring.metrics import Scores
    from qatune.analysis.run import Run

logger = get_logger(__name__)


def train(
    spec: SpecArgument,
    out: Annotated[str, typer.Option(metavar="MODEL", help="A new folder for the model.")],
    changes: SetOption = None,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Train one config, without Ray."""
    result = qatune.train(spec, out, changes or (), overwrite=overwrite, device=device)
    for note in result.notes:
        logger.warning(note)
    if result.state == "completed" or output is Format.json:
        _show_trained(result.summary(), result.sentences(), result.folder, output)
    if result.state != "completed":
        logger.error(f"the training ended as {result.state}. {result.reason}")
        raise typer.Exit(1)


def retrain(
    run: RunArgument,
    top: Annotated[int, typer.Option(metavar="K", help="How many leaders to train.")] = 1,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Fresh seeds for each.")] = None,
    changes: SetOption = None,
    address: AnyAddressOption = None,
    output: FormatOption = Format.text,
    baseline: Annotated[
        bool, typer.Option(help="Compare with the default config, which takes one more training.")
    ] = True,
    trial: Annotated[
        int | None, typer.Option(metavar="N", help="Train this trial in place of the leaders.")
    ] = None,
    refit: Annotated[
        bool, typer.Option(help="Train the final model on the validation questions too.")
    ] = True,
    time: Annotated[
        str | None, typer.Option(help="Train one model for as long as fits in this, such as 30m.")
    ] = None,
) -> None:
    """Train a run's leaders again, score the best on test, and write RUN/best."""
    result = qatune.retrain(
        run,
        changes or (),
        top=top,
        seeds=seeds,
        address=address,
        baseline=baseline,
        trial=trial,
        refit=refit,
        time=time,
    )
    if result is None:
        return show_submitted(run, output)
    return show_retrained(qatune.load_run(run), result.folder, result.details, output)


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="From train, retrain or export.")],
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="Questions.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help=".json, .csv or .parquet.")
    ] = None,
    question: Annotated[str | None, typer.Option(help="One question, in place of DATA.")] = None,
    context: Annotated[str | None, typer.Option(help="The text that holds its answer.")] = None,
    passage: Annotated[
        list[str] | None, typer.Option(help="In place of --context: repeat it for several texts.")
    ] = None,
    trust_code: TrustCodeOption = False,
    column: ColumnOption = None,
    abstain: Annotated[
        bool, typer.Option("--abstain", help="Let any model from transformers give no answer.")
    ] = False,
    always_answer: Annotated[
        bool, typer.Option("--always-answer", help='Give the best span, never "no answer".')
    ] = False,
    max_question: Annotated[
        int | None, typer.Option(metavar="TOKENS", help="How much of a question is read.")
    ] = None,
    max_answer: Annotated[
        int | None, typer.Option(metavar="TOKENS", help="How long an answer may be.")
    ] = None,
    stride: Annotated[
        int | None, typer.Option(metavar="TOKENS", help="How far apart a long text's windows are.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Give the K best distinct answers.")
    ] = None,
    output: FormatOption = Format.text,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Answer a file of questions, or one question."""
    options: dict[str, Any] = {"trust_code": trust_code, "abstain": abstain}
    options |= {"max_question": max_question, "max_answer": max_answer, "stride": stride}
    options |= {"always_answer": always_answer, "device": device}
    if passage and context is not None:
        raise qatune.InputError("give either --context or --passage.")
    texts = passage or context
    if data is not None and question is None and texts is None:
        options["overwrite"] = overwrite
        _answer_file(model, data, out, named_columns(column), top_k, output, options)
    elif data is None and out is None and question is not None and texts is not None:
        _answer_one(qatune.load_model(model, **options), question, texts, top_k, output)
    else:
        raise qatune.InputError("give either DATA (with --out), or both --question and --context.")


def _answer_file(
    model: str,
    data: str,
    out: Path | None,
    columns: dict[str, str],
    top_k: int | None,
    output: Format,
    options: dict[str, Any],
) -> None:
    from qatune.api.predict import answered

    if out is None or output is Format.json:
        options |= {"columns": columns, "top_k": top_k, "warn": logger.warning}
        return print_json(qatune.predict(model, data, out, **options))
    with answered(model, data, out, columns, top_k, **options) as job:
        done = "answers" if top_k is None else "questions' answers"
        return say(f"Wrote {job.questions.count:,} {done} to {out}", stderr=is_stdout(out))


def _answer_one(
    model: "Model", question: str, texts: str | list[str], top_k: int | None, output: Format
) -> None:
    from qatune.api.predict import answer_across, answer_one
    from qatune.io.batch.answer_files import prediction_dict

    found = (
        answer_one(model, question, texts, top_k)
        if isinstance(texts, str)
        else answer_across(model, question, texts, top_k)
    )
    if output is Format.json:
        is_list = top_k or isinstance(texts, list)
        return print_json([*map(prediction_dict, found)] if is_list else prediction_dict(found[0]))
    for each in found:
        say(each.answer)
    if not found[0].answer:
        say("The model finds no answer in this context.", stderr=True)
    return None


def evaluate(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Questions with their answers.")],
    predictions: Annotated[
        str,
        typer.Argument(metavar="A", help="A model, or predictions from predict or transformers."),
    ],
    against: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Another of those, to compare A with.")
    ] = None,
    first_answer_only: Annotated[
        bool, typer.Option("--first-answer-only", help="Score against one answer, not the best.")
    ] = False,
    column: ColumnOption = None,
    language: LanguageOption = None,
    trust_code: TrustCodeOption = False,
    output: FormatOption = Format.text,
    device: DeviceOption = "auto",
) -> None:
    """Score a model or its predictions by exact match and F1, or compare two."""
    options: dict[str, Any] = {
        "columns": named_columns(column),
        "language": language,
        "trust_code": trust_code,
        "device": device,
    }
    found = qatune.evaluate(data, predictions, first_answer_only, against=against, **options)
    for note in found.notes:
        logger.warning(note)
    if output is Format.json:
        return print_json(asdict(found))
    if against is None:
        return _show_scores(found)
    _show_scores(found.first, f"{predictions}: ")
    _show_scores(found.second, f"{against}: ")
    say(found.sentence())
    for each in found.examples:
        say(f"\n{each['question']:.200}\n  known   {' | '.join(each['answers']):.200}")
        for side in ("first", "second"):
            say(f"  {side:<7} {each[side] or '':.200} (F1 {each[f'{side}_f1']:.0f})")
    return None


def _show_scores(scores: "Scores", label: str = "") -> None:
    from qa_models.scoring.metrics import no_answer_sentences

    say(
        f"{label}EM {scores.em:.4f}  F1 {scores.f1:.4f}  on {scores.questions:,} questions, "
        f"by the rules of {scores.rule}"
    )
    if scores.missing:
        say(f"{scores.missing:,} of them have no prediction and score 0.")
    for sentence in no_answer_sentences(scores.no_answer):
        say(sentence)


def show_retrained(run: "Run", folder: Location, result: dict[str, Any], output: Format) -> None:
    from cluster.workflows.retraining.summary import caveats

    if output is Format.json:
        return print_json(result | {"model": str(folder)})
    for sentence in caveats(result):
        logger.warning(sentence)
    return say(f"\n{run.verdict((folder, result))}")


def _show_trained(
    summary: dict[str, Any], sentences: list[str], folder: Location, output: Format
) -> None:
    if output is Format.json:
        return print_json(summary | {"model": str(folder)})
    trained = (
        f"Trained on {summary['examples']:,} examples in {show_duration(summary['seconds'])}, "
        f"{summary['examples_per_second']:.0f} a second."
    )
    return say("\n".join([*sentences, trained, f"The model is in {folder}"]))
