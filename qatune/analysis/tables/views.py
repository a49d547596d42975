"""The views of `qatune table --view NAME` and `Run.table(NAME)`.

To add a table view, write a function `(evidence, rung) -> Table` here and list it in `VIEWS` at the
end of this file. `rung` is the index that `--rung` chose, or None. The command's help, filters,
sorting and output formats then work for it. `failures` is a short example.

Scores from different rungs do not compare, so a view names the rung of those that it shows.
"""

import math
from collections import Counter
from dataclasses import replace
from operator import itemgetter

from cluster.run.trial import Trial
from qatune.analysis.labels import Labels
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence, rank_correlation
from qatune.analysis.stats.regression.estimates import Estimate, t_critical
from qatune.analysis.stats.seeds import spread_columns
from qatune.analysis.table import Row, Table

TRIAL_COLUMNS = ["trial", "state", "step", "rung", "f1", "em", "loss", "seconds"]
FRONTS = {"latency_ms": "latency_front", "parameters": "size_front", "seconds": "time_front"}
OTHER_COLUMNS = ["examples", "parameters", "latency_ms", "reason", "proposer"]


def trial_row(trial: Trial, rung: int | None = None) -> Row:
    """A trial as a row, with its scores at `rung`, or else at the last rung that it reached."""
    last = trial.at(max(0, len(trial.evaluations) - 1) if rung is None else rung)
    return {
        "trial": trial.number,
        "state": trial.state,
        "step": trial.step,
        "examples": trial.examples,
        "rung": last and last.examples,
        **{name: getattr(last, name, None) for name in ("f1", "em", "loss")},
        **spread_columns(last),
        "seconds": trial.seconds,
        "parameters": trial.parameters,
        "latency_ms": trial.latency_ms,
        "reason": trial.reason,
        "proposer": trial.proposer,
        **trial.config,
    }


def leaderboard(evidence: Evidence, rung: int | None) -> Table:
    """The trials, best first."""
    if rung is None:
        title = "Trials, best first. Scores are on validation, after the examples under rung."
        rows = list(map(trial_row, evidence.trials))
    else:
        title = f"Trials {evidence.where(rung)}, best first."
        rows = [
            trial_row(trial, rung) | trial.evaluations[rung].model_dump(exclude={"by_seed"})
            for trial in evidence.scored_at(rung)
        ]
    notes = [overruled] if rung is None and (overruled := overruled_score(evidence)) else []
    board = Table(title, rows, TRIAL_COLUMNS + evidence.settings, notes)
    return _with_seeds(board, evidence, rung) if any("seeds" in row for row in rows) else board


def overruled_score(evidence: Evidence) -> str:
    """A sentence, if the winner is not the complete trial with the best validation score."""
    complete = [trial for trial in evidence.trials if trial.state == "completed"]
    if not complete or (best := evidence.info.objective.ranked(complete)[0]) is complete[0]:
        return ""
    info, winner = evidence.info, complete[0]
    ours, theirs = (info.objective.quality(each.evaluations[-1]) for each in (winner, best))
    scored = (
        f"Trial {best.number} scored {'the same' if ours == theirs else 'better'} on validation"
    )
    if info.favours_reference and info.is_reference(winner):
        return (
            f"{scored}, but not by more than noise, so the reference, trial {winner.number}, wins."
        )
    return (
        f"{scored}, but by the scores of all trials, trial {winner.number} is predicted to do "
        "better on new questions."
    )


def _with_seeds(board: Table, evidence: Evidence, rung: int | None) -> Table:
    """The leaderboard as an ablation table: settings, scores and the gain over a baseline."""
    if rung is None:
        rung = max(len(trial.evaluations) for trial in evidence.trials) - 1
    scored, spread = evidence.scored_at(rung), evidence.spread(rung)
    counts = " or ".join(map(str, sorted({row["seeds"] for row in board.rows if "seeds" in row})))
    notes = [f"A score is the mean ± the standard deviation of {counts} seeds."]
    scores = ["f1", "em", "loss"]
    if spread and len(scored) > 1:
        reference = next(filter(evidence.info.is_reference, scored), None)
        baseline = reference or (evidence.trials[0] if rung == evidence.last_rung else scored[0])
        half_width = t_critical(spread.freedom) * math.sqrt(2 * spread.variance_of_mean)
        others = {t.number: t.evaluations[rung].f1 for t in scored if t is not baseline}
        for row in board.rows:
            if row["trial"] in others:
                gain = others[row["trial"]] - baseline.evaluations[rung].f1
                row |= Estimate(gain, gain - half_width, gain + half_width).columns("gain")
        scores.insert(1, "gain")
        named = f"trial {baseline.number}{', the reference' if reference else ''}"
        notes.append(
            f"The gain is in F1 over {named}, with a 95% interval from the seeds of all configs."
        )
    varied = [key for key in ("state", "rung") if len({row[key] for row in board.rows}) > 1]
    title = board.title if varied else f"Trials {evidence.where(rung)}, best first."
    return Table(title, board.rows, ["trial", *evidence.settings, *varied, *scores], notes)


def proposers(evidence: Evidence, rung: int | None) -> Table:
    """The leaderboard, with who chose each config."""
    board = leaderboard(evidence, rung)
    others = [key for key in board.columns if key not in evidence.settings]
    return replace(board, columns=[*others, "proposer", *evidence.settings])


def predictions(evidence: Evidence, _rung: int | None = None) -> Table:
    """What the search's model expects of each trial when fully trained."""
    info = evidence.info
    metric = info.objective.metric
    highest = math.inf if metric == "loss" else 100
    trials = [t for t in evidence.trials if t.number in info.predictions and not t.broken]
    trials.sort(key=lambda trial: -info.objective.sign * info.predictions[trial.number][0])
    rows = []
    for trial in trials:
        mean, deviation = info.predictions[trial.number]
        estimate = {"predicted": min(max(mean, 0), highest), "predicted_sd": deviation}
        rows.append(trial_row(trial) | estimate)
    note = (
        f"Predicted is the final {metric} on new questions, ± its standard deviation. "
        "Trials that are far behind are left out."
        if rows
        else "Only the scheduler `planned` predicts scores, once a trial is complete."
    )
    columns = ["trial", "state", "rung", metric, "predicted", *evidence.settings]
    return Table("Trials by predicted final score.", rows, columns, [note])


def importance(evidence: Evidence, rung: int | None) -> Table:
    """How much each setting changes F1."""
    rung = evidence.rung if rung is None else rung
    title = f"How much each setting changes F1, {evidence.where(rung)}."
    columns = ["setting", "verdict", "effect", "from", "to"]
    surface, found = evidence.surface(rung), effects(evidence, rung)
    if surface is None or not found:
        count = len(evidence.scored_at(rung))
        note = f"Withheld: {count} scores are too few to tell effects from noise."
        return Table(title, [], columns, [note if evidence.axes else "Withheld: nothing varies."])
    variances, rows = {}, []
    for key in found:
        variances[key] = float(surface.along(key, surface.axes[key].points(9), False).values.var())
    for key, effect in found.items():
        label = Labels([effect.worse, effect.better])
        rows.append(
            {"setting": key, "verdict": effect.verdict, **effect.gap.columns("effect")}
            | {"from": label(effect.worse), "to": label(effect.better)}
            | {"importance": variances[key] / (sum(variances.values()) + surface.noise**2)}
            | {"rung": evidence.info.rungs[rung]}
            | {"trials": sum(key in trial.config for trial in evidence.scored_at(rung))}
        )
    notes = [
        "The effect is the F1 gained from one value to the other, with a 95% interval.",
        "The verdict is stricter, since it counts that several settings are tested.",
    ]
    return Table(title, rows, columns, notes)


def funnel(evidence: Evidence, _rung: int | None = None) -> Table:
    """How many trials reached each rung, and how well each rung predicted the next."""
    rows = []
    for rung, examples in enumerate(evidence.info.rungs):
        scored = evidence.scored_at(rung)
        went_on = [trial for trial in scored if trial.at(rung + 1)]
        merits = [[evidence.info.merit(t, at)[0] for t in went_on] for at in (rung, rung + 1)]
        states = Counter(trial.state for trial in scored if not trial.at(rung + 1))
        rows.append(
            {
                "rung": examples,
                "reached": len(scored),
                "went_on": len(went_on),
                "stopped": states["stopped"],
                "broke_before": sum(
                    t.broken and len(t.evaluations) == rung for t in evidence.trials
                ),
                "best_f1": max((trial.evaluations[rung].f1 for trial in scored), default=None),
                "predicts_next": rank_correlation(*merits),
            }
        )
    columns = ["rung", "reached", "went_on", "stopped", "broke_before", "best_f1", "predicts_next"]
    note = "The last column is the rank correlation with the next rung, among trials that went on."
    return Table("How many trials reached each rung.", rows, columns, [note])


def failures(evidence: Evidence, _rung: int | None = None) -> Table:
    """The broken trials, grouped by cause."""
    groups: dict[tuple[str, str], list[Trial]] = {}
    for trial in sorted(evidence.trials, key=lambda trial: trial.number):
        if trial.broken:
            label = trial.cause.label if trial.cause else "unknown"
            groups.setdefault((trial.state, label), []).append(trial)
    rows = [
        {"state": state, "cause": cause, "trials": len(trials), "first": trials[0].number}
        | {"example": trials[0].reason}
        for (state, cause), trials in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
    columns = ["state", "cause", "trials", "first", "example"]
    return Table("Trials that broke, by cause.", rows, columns, [] if rows else ["None did."])


def pareto(evidence: Evidence, rung: int | None) -> Table:
    """The trials on the Pareto fronts of F1 against latency, size and training time."""
    rung = evidence.rung if rung is None else rung
    rows = sorted(leaderboard(evidence, rung).rows, key=lambda row: (-row["f1"], row["seconds"]))
    for cost, front in FRONTS.items():
        cheapest, known = math.inf, [row for row in rows if row[cost] is not None]
        for row in rows:
            row[front] = None  # unless the cost is known: older runs have no latencies
        for row in sorted(sorted(known, key=itemgetter(cost)), key=lambda row: -row["f1"]):
            row[front], cheapest = row[cost] < cheapest, min(cheapest, row[cost])
    note = (
        "A trial is on a front if no other is both as good and cheaper. Latency is that of one "
        "answer, and seconds are of training. `qatune retrain RUN --trial N` takes any of them. "
        "--rung compares after another length of training."
    )
    title = f"F1 against latency, size and time, {evidence.where(rung)}."
    return Table(title, rows, ["trial", "f1", *FRONTS, *FRONTS.values()], [note])


VIEWS = {
    "trials": leaderboard,
    "predictions": predictions,
    "proposers": proposers,
    "importance": importance,
    "funnel": funnel,
    "failures": failures,
    "pareto": pareto,
}
