from benchmarks.fair_rungs import Probed
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer


def test_a_cool_down_is_scored_and_leaves_the_training_as_it_was(data):
    settings = {"model.name": "baseline", "model.hidden_size": 16, "train.batch_size": 8}
    config, rungs = TrialConfig.from_flat(settings | {"train.steps": 30}), [80, 240]
    probed, plain = Probed(config, data, rungs), Trainer(config, data, rungs)
    early, last = probed.probe()
    while plain.progress.state == "running":
        plain.advance()
    assert early["cooled down"]["loss"] != early["as it is"]["loss"]
    assert last["averaged"] == plain.progress.evaluations[-1].scores()
    assert probed.history == plain.history
