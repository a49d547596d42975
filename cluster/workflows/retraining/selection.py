"""Select the winner among the retrained configs, by validation scores alone."""

from dataclasses import dataclass, replace

from cluster.errors import SearchFailed
from cluster.run.paired import is_clearly_better
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.retraining.candidates import Candidate
from trainables.state.progress import Evaluation


class AveragedTraining(Trial):
    """A training whose weights are averaged with those of others whenever it is loaded."""

    others: list[Trial]


@dataclass(frozen=True)
class Average:
    """The candidates whose weights are averaged with the winner's, and how that mean validates."""

    others: list[Candidate]
    scores: Evaluation


@dataclass(frozen=True)
class Selection:
    ranked: list[Candidate]  # best first
    winner: Candidate
    kept: Trial  # the winner's best training, which becomes the saved model
    rivals: dict[str, Candidate]  # the "runner-up" and the "reference", if there are any
    baselines: dict[str, Candidate]  # the "reference" or the "default", even if it failed
    average: Average | None = None

    @property
    def compared(self) -> list[Candidate]:
        """The candidates that the result gives a final score, each once."""
        return _distinct(self.winner, *self.rivals.values(), *self.baselines.values())

    @property
    def needed(self) -> list[Candidate]:
        """Those that are compared or averaged."""
        return _distinct(*self.compared, *(self.average.others if self.average else ()))

    def as_saved(self) -> "Selection":
        """The selection with the average, if there is one, as its winner."""
        if not self.average:
            return self
        changes = {
            "evaluations": [*self.kept.evaluations[:-1], self.average.scores],
            "others": [each.trainings[0] for each in self.average.others],
        }
        kept = AveragedTraining(**dict(self.kept) | changes)
        return replace(self, winner=replace(self.winner, trainings=[kept]), kept=kept, average=None)


def _distinct(*candidates: Candidate) -> list[Candidate]:
    return list({id(each): each for each in candidates}.values())


def choose(
    run: RunRecord, candidates: list[Candidate], default: Candidate | None, is_users_choice: bool
) -> Selection:
    """With `is_users_choice`, the one leader wins whatever it scores."""
    objective = run.info.objective
    ranked = sorted(candidates, key=lambda each: each.sort_key(objective))
    leaders = [each for each in ranked if each.leader and each.completed]
    if not leaders:
        again = " Retrain again to retry it." if candidates[0].unfinished else ""
        reason = (candidates[0].unfinished or candidates[0].trainings)[0].reason
        raise SearchFailed(f"{run.folder}: no leader could be trained to the end: {reason}{again}")
    references = [each for each in ranked if each.reference and each.completed]
    if run.info.favours_reference and references and not is_users_choice:
        leaders = _with_reference_first(leaders, references[0])
    winner = leaders[0]
    others = {"runner-up": leaders[1:], "reference": [e for e in references if e is not winner]}
    kept = max(winner.completed, key=lambda each: objective.quality(each.evaluations[-1]))
    rivals = {role: each[0] for role, each in others.items() if each}
    found = {"reference": next((e for e in candidates if e.reference), None), "default": default}
    return Selection(ranked, winner, kept, rivals, {role: e for role, e in found.items() if e})


def _with_reference_first(leaders: list[Candidate], reference: Candidate) -> list[Candidate]:
    """Only the leaders that beat the reference by more than noise stay ahead of it."""
    rivals = [each for each in leaders if each is not reference]
    if reference.broken:
        return leaders
    better = [
        each
        for each in rivals
        if not each.broken and is_clearly_better(each.completed, reference.completed, len(rivals))
    ]
    return _distinct(*(better or [reference]), *leaders)
