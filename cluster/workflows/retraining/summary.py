"""A retraining's result in plain sentences, for the terminal, the model card and the report."""

from typing import Any

from cluster.spec.settings import show_duration
from qa_models.scoring.metrics import no_answer_sentences
from qa_models.scoring.scoring_set import result_sentences

_VERDICTS = {
    "real": "the gain is real",
    "noise": "that may be noise",
    "worse": "the winner is really worse there",
    "unknown": "one seed cannot tell whether that is real, so retrain with --seeds 3",
}
_BASELINES = {
    "untuned": "the model that it started from",
    "reference": "the reference",
    "default": "the default config",
}


def retraining_sentences(result: dict[str, Any]) -> list[str]:
    seeds, where = len(result["seeds"]), result["scored_on"]
    scores, spread = result[where], result["spread"]
    low, high = result["interval"]["f1"]
    over = (
        f", the mean of {seeds} seeds with an F1 deviation of {spread['f1']:.2f}" if spread else ""
    )
    lines = [
        f"{model_name(result)} scores {scores['em']:.2f} EM and {scores['f1']:.2f} F1 on "
        f"{where}, by the rules of {result[f'{where}_rule']}{over}. The 95% interval of its F1 is "
        f"{low:.1f} to {high:.1f}."
    ]
    lines += no_answer_sentences(result["no_answer"]) + _choice_sentences(result)
    baselines = result["baselines"]
    worse = [each for each in baselines if each.get("gain", 0) < 0]
    lines[:0] = [_baseline_sentence(each) for each in worse]
    lines += [_baseline_sentence(each) for each in baselines if each not in worse]
    if compute := result["compute"]:
        lines.append(
            f"That took {show_duration(compute['search_seconds'])} of training in "
            f"{compute['trials']:,} trials, {compute['search_seconds'] / result['seconds']:.1f} "
            f"times this model's own, and {show_duration(compute['retraining_seconds'])} of "
            "retraining."
        )
    for each in result["comparisons"]:
        if any(each["against"] == baseline["against"] for baseline in baselines):
            continue
        low, high = each["interval"]
        lines.append(
            f"Against the {each['against']}, trial {each['trial']}, it gains {each['gain']:+.2f} "
            f"F1 ({low:+.1f} to {high:+.1f}): {_VERDICTS[each['verdict']]}."
        )
    lines += caveats(result)
    if where == "validation":
        lack = "" if result["test_note"] else "The spec has no test data. "
        lines.append(f"{lack}Validation chose the winner, so it reads high.")
    return lines


def caveats(result: dict[str, Any]) -> list[str]:
    """The trainings that did not finish, and the questions that the scores leave out."""
    lines = []
    for each in result["candidates"]:
        lines += [f"Trial {each['trial']} broke on a seed: {why}" for why in each["broken"][:1]]
        lines += [
            f"Trial {each['trial']} did not finish on seed {training['seed']}, which is left out "
            f"until the same `qatune retrain` tries it again: {training['reason']}"
            for training in each["unfinished"]
        ]
    return lines + result_sentences(result)


def model_name(result: dict[str, Any]) -> str:
    if not result["averaged"]:
        return f"Trial {result['trial']}"
    *others, last = sorted(result["averaged"]["trials"])
    return f"The average of trials {', '.join(map(str, others))} and {last}"


def _choice_sentences(result: dict[str, Any]) -> list[str]:
    """What was decided about the model's length, its training data and its place."""
    lines = list(result["decisions"])
    if result["lengths"]:
        kept, other = result["lengths"]
        lines.append(
            f"Validation chose a length of {kept['examples']:,} examples, at {kept['f1']:.2f} F1, "
            f"over {other['examples']:,}, at {other['f1']:.2f}."
        )
    if averaged := result["averaged"]:
        ours, alone = result["validation"], averaged["winner_alone"]
        lines.append(
            f"Averaging their weights gives {ours['f1']:.2f} F1 and a loss of {ours['loss']:.2f} "
            f"on validation, where trial {result['trial']} alone has {alone['f1']:.2f} and "
            f"{alone['loss']:.2f}."
        )
    if count := result["refit_questions"]:
        lines.append(
            f"The saved model is trained on all {count:,} questions, those of validation too. So "
            f"the validation F1 of {result['validation']['f1']:.2f} is of the model before that."
        )
    if result["best_f1"] is not None:
        lines.append(
            f"It does not replace the run's best model, which has {result['best_f1']:.2f} F1 on "
            f"validation against this one's {result['evaluations'][-1]['f1']:.2f}."
        )
    return lines


def _baseline_sentence(baseline: dict[str, Any]) -> str:
    name, verdict = _BASELINES[baseline["against"]], baseline["verdict"]
    if verdict == "same":
        return f"The winner is {name}, so the search has found nothing better."
    if verdict == "broke":
        return (
            f"There is no score to compare with, since {name} did not finish: {baseline['reason']}"
        )
    low, high = baseline["interval"]
    lead = ""
    if baseline["gain"] < 0:
        lead = (
            "Tuning made the model worse. "
            if verdict == "worse"
            else "Tuning may have made the model worse. "
        )
    return (
        f"{lead}Against {name}, at {baseline['f1']:.2f} F1, the winner gains "
        f"{baseline['gain']:+.2f} F1 ({low:+.1f} to {high:+.1f}): {_VERDICTS[verdict]}."
    )
