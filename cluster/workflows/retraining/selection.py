"""Select the winner among the retrained configs, by validation scores alone."""

from dataclasses import dataclass

from cluster.errors import SearchFailed
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.retraining.candidates import Candidate


@dataclass(frozen=True)
class Selection:
    ranked: list[Candidate]  # best first
    winner: Candidate
    kept: Trial  # the winner's best training, which becomes the saved model
    rivals: dict[str, Candidate]  # the "runner-up" and the "reference", if there are any
    baselines: dict[str, Candidate]  # the "reference" or the "default", even if it failed

    @property
    def compared(self) -> list[Candidate]:
        """The candidates that the result gives a final score, each once."""
        found = self.winner, *self.rivals.values(), *self.baselines.values()
        return list({id(each): each for each in found}.values())


def choose(run: RunRecord, candidates: list[Candidate], default: Candidate | None) -> Selection:
    objective = run.info.objective
    ranked = sorted(candidates, key=lambda each: each.sort_key(objective))
    leaders = [each for each in ranked if each.leader and each.completed]
    if not leaders:
        again = " Retrain again to retry it." if candidates[0].unfinished else ""
        reason = (candidates[0].unfinished or candidates[0].trainings)[0].reason
        raise SearchFailed(f"{run.folder}: no leader could be trained to the end: {reason}{again}")
    winner = leaders[0]
    references = [each for each in ranked if each.reference and each.completed]
    others = {"runner-up": leaders[1:], "reference": [e for e in references if e is not winner]}
    kept = max(winner.completed, key=lambda each: objective.quality(each.evaluations[-1]))
    rivals = {role: each[0] for role, each in others.items() if each}
    found = {"reference": next((e for e in candidates if e.reference), None), "default": default}
    return Selection(ranked, winner, kept, rivals, {role: e for role, e in found.items() if e})
