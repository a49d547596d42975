"""A retraining's result in plain sentences, for the terminal, the model card and the report."""

from typing import Any

_VERDICTS = {
    "real": "the gain is real",
    "noise": "that may be noise",
    "worse": "the winner is really worse there",
    "unknown": "one seed cannot tell whether that is real, so retrain with --seeds 3",
}


def retraining_sentences(result: dict[str, Any]) -> list[str]:
    seeds, where = len(result["seeds"]), result["scored_on"]
    scores, spread = result[where], result["spread"]
    low, high = result["interval"]["f1"]
    over = (
        f", the mean of {seeds} seeds with an F1 deviation of {spread['f1']:.2f}" if spread else ""
    )
    lines = [
        f"Trial {result['trial']} scores {scores['em']:.2f} EM and {scores['f1']:.2f} F1 on "
        f"{where}{over}. The 95% interval of its F1 is {low:.1f} to {high:.1f}."
    ]
    for each in result["comparisons"]:
        low, high = each["interval"]
        lines.append(
            f"Against the {each['against']}, trial {each['trial']}, it gains {each['gain']:+.2f} "
            f"F1 ({low:+.1f} to {high:+.1f}): {_VERDICTS[each['verdict']]}."
        )
    for each in result["candidates"]:
        lines += [f"Trial {each['trial']} broke on a seed: {why}" for why in each["broken"][:1]]
        lines += [
            f"Trial {each['trial']} did not finish on seed {training['seed']}, which is left out "
            f"until the same `qatune retrain` tries it again: {training['reason']}"
            for training in each.get("unfinished", ())  # which release 0.1.0 did not write
        ]
    if where == "validation":
        lines.append("The spec has no test data. Validation chose the winner, so it reads high.")
    return lines
