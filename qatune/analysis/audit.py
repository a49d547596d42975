"""A search's audit of itself, in plain sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from cluster.run.trial import Trial
from qatune.analysis import views
from qatune.analysis.evidence import Evidence
from qatune.analysis.selection import is_number
from qatune.analysis.suggesting import Edge, edges
from search_spaces.distributions import show

_FEWEST_FOR_WARMUPS = 8
_CLEAR_DIFFERENCE = 1.64  # standard errors: one time in twenty by chance
_LATE_SHARE = 0.7


@dataclass(frozen=True)
class Finding:
    topic: str  # winner, importance, edge, rungs, warmup, stability or progress
    text: str
    concern: bool = False  # whether it calls for a change


def findings(evidence: Evidence) -> list[Finding]:
    sound = [trial for trial in evidence.trials if trial.evaluations and not trial.broken]
    if not sound:
        text = f"None of the {len(evidence.trials)} trials has a score, so there is no winner yet."
        return [Finding("winner", text, concern=True), *_stability(evidence)]
    checks = (_importance, _edges, _rungs, _warmups, _stability, _progress)
    return [_winner(evidence, sound), *(each for check in checks for each in check(evidence))]


def settings_text(config: dict[str, Any], keys: list[str]) -> str:
    return " ".join(
        show(config[key]) if key == "model.name" else f"{key.split('.')[-1]}={show(config[key])}"
        for key in keys
        if key in config
    )


def _winner(evidence: Evidence, sound: list[Trial]) -> Finding:
    best, rung = sound[0], len(sound[0].evaluations) - 1
    settings = settings_text(best.config, evidence.info.searched or ["model.name"])
    verb = "won" if best.state == "completed" else "leads so far"
    score = best.evaluations[rung].f1
    text = f"Trial {best.number} {verb}, with {score:.1f} F1 {evidence.where(rung)}: {settings}."
    if second := next((trial for trial in sound[1:2] if trial.at(rung)), None):
        text += f" Trial {second.number} is next, with {second.evaluations[rung].f1:.1f}."
        # A question's F1 is mostly 0 or 1, so this is close to the mean's standard error.
        error = math.sqrt(score * (100 - score) / evidence.info.data["validation_questions"])
        if abs(score - second.evaluations[rung].f1) <= error:
            text += " That gap may be luck, which `qatune retrain --top 3 --seeds 3` would settle."
    return Finding("winner", text)


def _importance(evidence: Evidence) -> Iterator[Finding]:
    rows = views.importance(evidence, None).rows
    if len(rows) > 1:
        named = ", then ".join(f"{row['setting']} ({row['importance']:.0%})" for row in rows[:3])
        yield Finding("importance", f"After {rows[0]['rung']:,} examples, most hung on {named}.")


def _edges(evidence: Evidence) -> Iterator[Finding]:
    def sentence(edge: Edge) -> str:
        side = "top" if edge.high else "bottom"
        return (
            f"The best {edge.key}, {show(edge.value)}, is at the {side} of its range, "
            f"{edge.domain}: a better one may lie beyond."
        )

    found = edges(evidence)
    yield from (Finding("edge", sentence(edge), concern=True) for edge in found)
    if not found and len(evidence.field(0)) > 1:
        yield Finding("edge", "No best value is at an edge that its range could grow past.")


def _rungs(evidence: Evidence) -> Iterator[Finding]:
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
        doubtful = correlation < 0.3 and row["went_on"] >= _FEWEST_FOR_WARMUPS
        advice = " Good configs may have been stopped there: raise search.grace." * doubtful
        yield Finding("rungs", text + advice, doubtful)


def _warmups(evidence: Evidence) -> Iterator[Finding]:
    if len(evidence.info.rungs) < 2 or evidence.info.spec["search"]["scheduler"] == "none":
        return
    decided = [trial for trial in evidence.field(0) if trial.at(1) or trial.state == "stopped"]
    shares = {trial.number: _warmup_share(trial, evidence.info.rungs[-1]) for trial in decided}
    cut = sorted(shares.values())[(len(shares) - 1) // 2] if shares else 0
    long = [not trial.at(1) for trial in decided if shares[trial.number] > cut]
    short = [not trial.at(1) for trial in decided if shares[trial.number] <= cut]
    if len(decided) < _FEWEST_FOR_WARMUPS or not long:
        return
    stopped = sum(long + short) / len(decided)
    error = math.sqrt(stopped * (1 - stopped) * (1 / len(long) + 1 / len(short)))
    biased = sum(long) / len(long) - sum(short) / len(short) > _CLEAR_DIFFERENCE * error
    counts = (
        f"the first rung stopped {sum(long)} of the {len(long)} trials that warm up for over "
        f"{cut:.1%} of the run, and {sum(short)} of the {len(short)} others"
    )
    if biased:
        advice = "They may only have been slow to start: raise search.grace, or shorten them."
        yield Finding("warmup", f"Long warm-ups were stopped more often: {counts}. {advice}", True)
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
    judged = [t for t in evidence.trials if t.state != "failed" and (t.evaluations or t.broken)]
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


def _progress(evidence: Evidence) -> Iterator[Finding]:
    best, count = evidence.trials[0], len(evidence.trials)
    if best.state != "completed":
        return
    if count >= 4:
        place = 1 + sum(trial.number < best.number for trial in evidence.trials)
        rising = place > _LATE_SHARE * count
        verdict = "was still rising, so more trials may pay" if rising else "had stopped rising"
        when = f"{count - place} of the {count} trials began after the winner"
        yield Finding("progress", f"The best score {verdict}: {when}.", rising)
    if len(best.evaluations) > 1:
        before, last = best.evaluations[-2:]
        gain = last.f1 - before.f1
        verdict = "a longer retraining should gain more" if gain > 1 else "it has levelled off"
        span = f"from {before.examples:,} examples to {last.examples:,}"
        yield Finding("progress", f"The winner's F1 changed by {gain:+.1f} {span}: {verdict}.")
