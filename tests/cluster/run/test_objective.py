import pytest

from cluster.run.objective import Objective
from cluster.run.trial import Trial
from trainables.state.causes import Diverged
from trainables.state.progress import Evaluation


def trial(number, *rungs):
    """Each rung is its F1, EM and loss."""
    scores = [Evaluation(examples=1, step=1, seconds=1, f1=a, em=b, loss=c) for a, b, c in rungs]
    return Trial(number=number, config={}, evaluations=scores)


@pytest.mark.parametrize(
    ("metric", "best", "direction"),
    [("f1", 0, "maximize"), ("em", 1, "maximize"), ("loss", 2, "minimize")],
)
def test_ranks_and_quality_agree_on_the_best(metric, best, direction):
    trials = [trial(0, (9, 1, 5)), trial(1, (5, 4, 6)), trial(2, (4, 2, 3))]
    objective = Objective(metric, "loss", 0, True)
    assert objective.ranked(trials)[0].number == best
    assert max(trials, key=lambda each: objective.mean_quality([each])).number == best
    assert objective.direction == direction


def test_a_later_rung_outranks_a_better_score_and_the_broken_come_last():
    broken = trial(0, (9, 9, 1), (9, 9, 1))
    broken.mark_broken(Diverged(what="The loss", step=1, lr=1))
    trials = [broken, trial(1, (9, 9, 2)), trial(2, (1, 1, 1)), trial(3, (0, 0, 9), (0, 0, 9))]
    assert [t.number for t in Objective("f1", "loss", 2, True).ranked(trials)] == [3, 2, 1, 0]


@pytest.mark.parametrize(("losses_compare", "first"), [(True, 1), (False, 0)])
def test_a_tie_is_broken_by_loss_only_where_losses_compare(losses_compare, first):
    trials = [trial(0, (5, 4, 3)), trial(1, (5, 3, 2))]
    assert Objective("f1", "f1", 0, losses_compare).ranked(trials)[0].number == first
