import numpy as np
import pytest

from cluster.run.paired import is_clearly_better
from cluster.run.trial import Trial
from trainables.state import question_scores


def trained(rng, chances):
    scores = 100 * (rng.random(len(chances)) < chances)
    return [Trial(number=0, config={}, question_f1=question_scores.pack(scores))]


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 0.07), (0.3, 0.9, 1)])
def test_luck_seldom_gives_one_of_five_rivals_a_clear_lead_and_skill_does(gain, least, most):
    rng, wins = np.random.default_rng(0), []
    for _ in range(400):
        chances = rng.beta(0.3, 0.3, 80)
        reference, rivals = trained(rng, chances), [trained(rng, chances + gain) for _ in range(5)]
        wins.append(any(is_clearly_better(rival, reference, 5) for rival in rivals))
    assert least <= np.mean(wins) <= most
