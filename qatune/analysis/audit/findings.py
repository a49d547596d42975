"""The audit's findings: what a search showed and what to change, in sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from cluster.run.best import read_best
from cluster.run.objective import f1_difference_error
from cluster.run.paired import paired_gap
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.retraining.summary import retraining_sentences
from qatune.analysis.audit import setting_findings
from qatune.analysis.audit.advice import predicted_improvement
from qatune.analysis.audit.blind_spots import blind_spots
from qatune.analysis.audit.next_spec import widened_ranges
from qatune.analysis.labels import Labels, settings_text
from qatune.analysis.stats.effects import effects
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.failure_rates import fragile_values
from qatune.analysis.table import measured
from qatune.analysis.tables import views
from search_spaces.display import show
from trainables.state.progress import Evaluation
from trainables.state.warmup import warmup_length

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
        _late_progress,
    )
    return [_winner(evidence, healthy), *(each for check in checks for each in check(evidence))]


def best_sentences(record: RunRecord) -> list[str]:
    """All that is known of the retrained model, if the run has one."""
    result = read_best(record, "result")
    return retraining_sentences(result) if result and "seeds" in result else []


def _winner(evidence: Evidence, healthy: list[Trial]) -> Finding:
    best, rung = healthy[0], len(healthy[0].evaluations) - 1
    settings = settings_text(best.config, evidence.settings or ["model.name"])
    verb = "won" if best.state == "completed" else "leads so far"
    shown = measured("f1", views.trial_row(best))
    text = (
        f"Trial {best.number} {verb}, with {shown} F1 {evidence.where(rung)}, by the rules of "
        f"{evidence.info.rule}: {settings}."
    )
    if second := next((trial for trial in healthy[1:2] if trial.at(rung)), None):
        text += f" Trial {second.number} is next, with {measured('f1', views.trial_row(second))}."
        if gap := paired_gap(best, second):
            low, high = gap.interval
            text += (
                f" Question by question, the gap is {gap.value:.1f} F1 ({low:.1f} to {high:.1f})"
            )
            text += ", which may be luck." if low <= 0 <= high else "."
        if overruled := views.overruled_score(evidence):
            text += f" {overruled}"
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
    for edge, grown in widened_ranges(evidence):
        label = Labels([edge.inner, edge.outer])
        text = (
            f"F1 still rises at the {'top' if edge.high else 'bottom'} of the range of {edge.key}, "
            f"by {edge.rise} from {label(edge.inner)} to {label(edge.outer)}. "
            f"A better value may lie beyond, so the next spec has {grown}."
        )
        yield Finding("edge", text, concern=True)


def _rungs(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.stopped_any:
        return
    rows = views.funnel(evidence).rows
    for row, following in pairwise(rows):
        span = (
            f"the order after {row['rung']:,} examples predicted that after {following['rung']:,}"
        )
        if (correlation := row["predicts_next"]) is None:
            continue
        how = "well" if correlation >= 0.7 else "loosely" if correlation >= 0.3 else "poorly"
        text = f"Among the {row['went_on']} trials that went on, {span} {how} "
        text += f"(rank correlation {correlation:.2f})."
        yield Finding("rungs", text)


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


def _warmup_share(trial: Trial, examples: int) -> float:
    steps = math.ceil((trial.length or examples) / trial.config["train.batch_size"])
    settings = (trial.config[f"train.{key}"] for key in ("warmup", "warmup_steps", "warmup_share"))
    kind, given_steps, share = settings
    return warmup_length(kind, given_steps, share, steps) / steps


def _instability(evidence: Evidence) -> Iterator[Finding]:
    """The rate is blamed only if lower ones were tried, and most trials from it on broke."""
    judged = evidence.with_outcome
    rates = [trial.config["train.lr"] for trial in judged]
    if not (unstable := [trial.config["train.lr"] for trial in judged if trial.unstable]):
        return
    above = sum(rate >= min(unstable) for rate in rates)
    if min(rates) < min(unstable) and 2 * len(unstable) > above:
        text = (
            f"Training becomes unstable from a learning rate of {show(min(unstable))}: "
            f"{len(unstable)} of the {above} trials at or above it diverged or collapsed."
        )
        yield Finding("stability", text, concern=True)
    else:
        text = f"{len(unstable)} of the {len(judged)} trials diverged or collapsed."
        if len(unstable) < above:
            text += " The rate alone does not explain that: others were stable at as high a rate."
        yield Finding("stability", text)


def _stability(evidence: Evidence) -> Iterator[Finding]:
    yield from _instability(evidence)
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
        changes = settings_text(found.changes, list(found.changes))
        text = (
            f"An untried config may be better: with {changes}, the winner's config should gain "
            f"{found.gain} {evidence.when(evidence.rung)}."
        )
        yield Finding("progress", text, concern=True)


def earlier_peak(evidence: Evidence, trial: Trial) -> Evaluation | None:
    """The trial's best scores, if its F1 has clearly fallen since.

    The largest of many falls gets reported, so it has to be four standard errors.
    """
    peak = max(trial.evaluations, key=lambda scores: scores.f1)
    error = f1_difference_error(evidence.info.data["validation_questions"])
    return peak if peak.f1 - trial.evaluations[-1].f1 > 4 * error else None


def _late_progress(evidence: Evidence) -> Iterator[Finding]:
    """How the winner's training ended, and any complete trial that was better earlier on."""
    noise = 2 * f1_difference_error(evidence.info.data["validation_questions"])
    for trial in (t for t in evidence.trials if t.state == "completed" and t.evaluations[1:]):
        *earlier, last = trial.evaluations
        if (peak := earlier_peak(evidence, trial)) and peak.f1 > evidence.trials[0].evaluations[
            -1
        ].f1:
            text = (
                f"Trial {trial.number} had {peak.f1:.1f} F1 after {peak.examples:,} examples, "
                f"and fell to {last.f1:.1f} by {last.examples:,}: it overfits, or is unstable."
            )
            yield Finding("progress", text)
            return
        if trial is evidence.trials[0]:
            gain = last.f1 - earlier[-1].f1
            text = f"The winner's F1 changed by {gain:+.1f} from {earlier[-1].examples:,} examples "
            text += f"to {last.examples:,}{', which may be noise' * (abs(gain) <= noise)}."
            yield Finding("progress", text)
