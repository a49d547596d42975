import pytest

from cluster.run.trial import Trial
from cluster.run.upgrade.records import upgrade_trial
from trainables.state import causes
from trainables.state.progress import Progress

NOW = causes.AtChance(
    step=190,
    loss=9.78,
    chance=9.79,
    peak_lr=0.059,
    first_gradient_norm=1,
    gradient_norm=0.014,
    parameter_growth=2.5,
)
BREAKDOWNS = [
    (causes.Diverged(what="The loss", step=3, lr=0.5), "diverged", "rate too high"),
    (causes.FellBack(best_step=70, best_loss=8.75, now=NOW), "collapsed", "rate too high"),
    *(
        (causes.NeverLearned(suspect=suspect, warmup_steps=9, now=NOW), "collapsed", suspect)
        for suspect in ("rate too high", "rate too low", "no signal")
    ),
    (causes.TooLarge(what="model", message="a peak too high"), "out_of_memory", "too large"),
]


@pytest.mark.parametrize(("cause", "state", "label"), BREAKDOWNS)
def test_a_cause_survives_storage_with_its_facts_or_as_a_sentence(cause, state, label):
    progress = Progress()
    progress.mark_broken(cause)
    assert Progress.model_validate_json(progress.model_dump_json()).cause == cause
    stored = progress.model_dump(exclude={"cause"}) | {"number": 0, "config": {}}
    sentence_only = upgrade_trial(Trial.model_validate(stored))
    for each in (progress, sentence_only):
        assert (each.state, each.reason, each.cause.label) == (state, str(cause), label)
        assert each.unstable == (label == "rate too high")


def test_the_words_of_an_error_do_not_change_its_cause():
    raised = causes.Raised(exception="ValueError", message="the value is too high")
    progress = Progress(state="failed", cause=raised, reason=str(raised))
    assert (progress.cause.label, progress.unstable) == ("ValueError", False)
