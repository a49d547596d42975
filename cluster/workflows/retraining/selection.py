"""Choosing among the retrained configs, by their validation scores alone."""

from dataclasses import dataclass

from cluster.errors import SearchFailed
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.retraining.candidates import Candidate


@dataclass(frozen=True)
class Choice:
    ranked: list[Candidate]  # best first
    winner: Candidate
    kept: Trial  # the winner's best training, which becomes the saved model
    rivals: dict[str, Candidate]  # the "runner-up" and the "reference", where there are such
    unsearched: dict[str, Candidate]  # the "reference" or the "default", however it fared


def choose(run: RunRecord, entrants: list[Candidate], default: Candidate | None) -> Choice:
    objective = run.info.objective
    ranked = sorted(entrants, key=lambda each: each.merit(objective))
    leaders = [each for each in ranked if each.leader and each.completed]
    if not leaders:
        again = " Retrain again to retry it." if entrants[0].unfinished else ""
        reason = (entrants[0].unfinished or entrants[0].trainings)[0].reason
        raise SearchFailed(f"{run.folder}: no leader could be trained to the end: {reason}{again}")
    winner = leaders[0]
    references = [each for each in ranked if each.reference and each.completed]
    others = {"runner-up": leaders[1:], "reference": [e for e in references if e is not winner]}
    kept = max(winner.completed, key=lambda each: objective.quality(each.evaluations[-1]))
    rivals = {role: each[0] for role, each in others.items() if each}
    found = {"reference": next((e for e in entrants if e.reference), None), "default": default}
    return Choice(ranked, winner, kept, rivals, {role: e for role, e in found.items() if e})
