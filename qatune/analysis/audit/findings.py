"""The audit's findings: what a search showed and what to change, in sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from cluster.run.trial import Trial
from qatune.analysis.audit import setting_findings
from qatune.analysis.audit.advice import predicted_improvement, reversal
from qatune.analysis.audit.blind_spots import blind_spots
from qatune.analysis.audit.next_spec import raised_grace, widened_ranges
from qatune.analysis.labels import Labels, settings_text
from qatune.analysis.selection import is_number
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.failure_rates import fragile_values
from qatune.analysis.table import measured
from qatune.analysis.tables import views
from search_spaces.display import show

_MIN_TRIALS_FOR_WARMUPS = 8
_MIN_Z_SCORE = 1.64  # one-sided, p < 0.05


@dataclass(frozen=True)
class Finding:
    """One conclusion of the audit."""

    topic: str  # winner, importance, untried, edge, rungs, warmup, stability or progress
    text: str
    concern: bool = False  # whether it calls for a change


def findings(evidence: Evidence) -> list[Finding]:
    """Run every check of the audit. The first finding names the winner."""
    healthy = [trial for trial in evidence.trials if trial.evaluations and not trial.broken]
    if not healthy:
        text = f"None of the {len(evidence.trials)} trials has a score, so there is no winner yet."
        return [Finding("winner", text, concern=True), *_stability(evidence)]
    checks = (
        _importance,
        _blind_spots,
        _edges,
        _rungs,
        _warmups,
        _stability,
        _more_trials,
        _longer_training,
    )
    return [_winner(evidence, healthy), *(each for check in checks for each in check(evidence))]


def _winner(evidence: Evidence, healthy: list[Trial]) -> Finding:
    best, rung = healthy[0], len(healthy[0].evaluations) - 1
    settings = settings_text(best.config, evidence.settings or ["model.name"])
    verb = "won" if best.state == "completed" else "leads so far"
    score, shown = best.evaluations[rung].f1, measured("f1", views.trial_row(best))
    text = (
        f"Trial {best.number} {verb}, with {shown} F1 {evidence.where(rung)}, by the rules of "
        f"{evidence.info.rule}: {settings}."
    )
    if second := next((trial for trial in healthy[1:2] if trial.at(rung)), None):
        text += f" Trial {second.number} is next, with {measured('f1', views.trial_row(second))}."
        if overruled := views.overruled_score(evidence):
            text += f" {overruled}"
        # A question's F1 is mostly 0 or 1, so this is close to the mean's standard error.
        margin = math.sqrt(score * (100 - score) / evidence.info.data["validation_questions"])
        if spread := evidence.spread(rung):
            margin = max(margin, 2 * math.sqrt(2 * spread.variance_of_mean))
        elif surface := evidence.surface(evidence.rung):
            margin = max(margin, 2 * math.sqrt(2) * surface.noise)
        if abs(score - second.evaluations[rung].f1) <= margin:
            text += " That gap may be luck, which `qatune retrain --top 3 --seeds 3` would test."
    return Finding("winner", text)


def _importance(evidence: Evidence) -> Iterator[Finding]:
    return (
        Finding("importance", text) for text in setting_findings.sentences(evidence, evidence.rung)
    )


def _blind_spots(evidence: Evidence) -> Iterator[Finding]:
    by_key: dict[str, list[str]] = {}
    for spot in blind_spots(evidence):
        by_key.setdefault(spot.key, []).append(spot.label)
    if by_key:
        named = "; ".join(f"{key} {', '.join(labels)}" for key, labels in by_key.items())
        yield Finding("untried", f"Little is known of these, which had one trial or none: {named}.")


def _edges(evidence: Evidence) -> Iterator[Finding]:
    found = widened_ranges(evidence)
    for edge, grown in found:
        label = Labels([edge.inner, edge.outer])
        text = (
            f"F1 still rises at the {'top' if edge.high else 'bottom'} of the range of {edge.key}, "
            f"by {edge.rise} from {label(edge.inner)} to {label(edge.outer)}. "
            f"A better value may lie beyond: try {grown}."
        )
        yield Finding("edge", text, concern=True)
    if not found and effects(evidence, evidence.rung):
        yield Finding("edge", "F1 does not clearly rise at an edge that a range could grow past.")


def _rungs(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.stopped_any:
        return
    rows = views.funnel(evidence).rows
    for row, following in pairwise(rows):
        span = (
            f"the order after {row['rung']:,} examples predicted that after {following['rung']:,}"
        )
        if (correlation := row["predicts_next"]) is None:
            yield Finding("rungs", f"Too few trials went on to tell how well {span}.")
            continue
        how = "well" if correlation >= 0.7 else "loosely" if correlation >= 0.3 else "poorly"
        text = f"Among the {row['went_on']} trials that went on, {span} {how} "
        text += f"(rank correlation {correlation:.2f})."
        yield Finding("rungs", text)
    if found := reversal(evidence):
        label = Labels([found.favoured, found.better])
        text = (
            f"The first rung seems to mislead: it favours {found.key}={label(found.favoured)}, but "
            f"{evidence.when(found.rung)} {label(found.better)} leads by {found.gap}. "
            "Good configs may have been stopped there: "
            f"raise search.grace to {raised_grace(evidence):g}."
        )
        yield Finding("rungs", text, concern=True)


def _warmups(evidence: Evidence) -> Iterator[Finding]:
    """Check whether the first rung stopped long warm-ups more often (two-proportion z-test)."""
    if len(evidence.info.rungs) < 2 or evidence.info.spec["search"]["scheduler"] == "none":
        return
    decided = [trial for trial in evidence.scored_at(0) if trial.at(1) or trial.state == "stopped"]
    shares = {trial.number: _warmup_share(trial, evidence.info.rungs[-1]) for trial in decided}
    cut = sorted(shares.values())[(len(shares) - 1) // 2] if shares else 0
    long = [not trial.at(1) for trial in decided if shares[trial.number] > cut]
    short = [not trial.at(1) for trial in decided if shares[trial.number] <= cut]
    if len(decided) < _MIN_TRIALS_FOR_WARMUPS or not long or not evidence.stopped_any:
        return
    stopped = sum(long + short) / len(decided)
    error = math.sqrt(stopped * (1 - stopped) * (1 / len(long) + 1 / len(short)))
    biased = sum(long) / len(long) - sum(short) / len(short) > _MIN_Z_SCORE * error
    counts = (
        f"the first rung stopped {sum(long)} of the {len(long)} trials that warm up for over "
        f"{cut:.1%} of the run, and {sum(short)} of the {len(short)} others"
    )
    if biased:
        caution = "They may only have been slow to start."
        yield Finding("warmup", f"Long warm-ups were stopped more often: {counts}. {caution}")
    else:
        yield Finding("warmup", f"Long warm-ups were not clearly stopped more often: {counts}.")


def _warmup_share(trial: Trial, examples: int) -> float:
    config = trial.config
    if config["train.warmup"] == "none":
        return 0.0
    if config["train.warmup_steps"] is None:
        return config["train.warmup_share"] or 0.0
    return config["train.warmup_steps"] * config["train.batch_size"] / (trial.length or examples)


def _stability(evidence: Evidence) -> Iterator[Finding]:
    judged = evidence.with_outcome
    rates = [trial.config["train.lr"] for trial in judged if is_number(trial.config["train.lr"])]
    unstable = [trial.config["train.lr"] for trial in judged if trial.unstable]
    if unstable:
        above = sum(rate >= min(unstable) for rate in rates)
        text = (
            f"Training becomes unstable from a learning rate of {show(min(unstable))}: "
            f"{len(unstable)} of the {above} trials at or above it diverged or collapsed."
        )
        yield Finding("stability", text, concern=True)
    elif len(set(rates)) > 1:
        yield Finding(
            "stability", f"No trial was unstable, at learning rates up to {show(max(rates))}."
        )
    for each in fragile_values(evidence):
        text = (
            f"With {each.key}={show(each.value)}, {each.broke} of {each.trials} trials broke, "
            f"against {each.others_broke} of the {each.others} others."
        )
        yield Finding("stability", text)


def _more_trials(evidence: Evidence) -> Iterator[Finding]:
    if evidence.trials[0].state != "completed" or not effects(evidence, evidence.rung):
        return
    if (found := predicted_improvement(evidence)) and found.clear:
        text = (
            f"More trials may pay: with {settings_text(found.changes, list(found.changes))}, the "
            f"winner's config should gain {found.gain} {evidence.when(evidence.rung)}."
        )
        yield Finding("progress", text, concern=True)
    else:
        yield Finding("progress", "The scores point to no untried config that would clearly win.")


def _longer_training(evidence: Evidence) -> Iterator[Finding]:
    best = evidence.trials[0]
    if best.state == "completed" and len(best.evaluations) > 1:
        before, last = best.evaluations[-2:]
        gain = last.f1 - before.f1
        conclusion = "a longer retraining should gain more" if gain > 1 else "it has levelled off"
        span = f"from {before.examples:,} examples to {last.examples:,}"
        yield Finding("progress", f"The winner's F1 changed by {gain:+.1f} {span}: {conclusion}.")
