import pytest
import torch

from cluster.spec.extreme_configs import largest_configs
from cluster.spec.footprint import footprint
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models.layers.embedding import CharacterCNN
from search_spaces.overrides import read_overrides
from search_spaces.yaml_io import presets
from tests.support.encoders import stand_in
from trainables.training.trainer import Trainer

# The data is small, so a length in epochs would be shorter than a warm-up in steps.
OFFLINE = {
    "data": {"train": "synthetic:train:200"},
    "train.examples": 1_000_000,
    "train.batch_size": 2,
}


@pytest.mark.parametrize("preset", presets())
def test_every_preset_is_built_and_stepped(preset, deep_encoder):
    plan = make_plan(load_spec(preset, [*read_overrides(OFFLINE), *stand_in(preset, deep_encoder)]))
    for config in largest_configs(plan):
        training = Trainer(config, plan.data)
        assert footprint(plan, config).parameters == sum(
            map(torch.numel, training.reader.parameters())
        )
        before = [parameter.clone() for parameter in training.parameters]
        training.advance(0)
        assert (training.progress.state, training.progress.step) == ("running", 1)
        assert training.history[0].gradient_norm > 0
        assert not all(map(torch.equal, before, training.parameters))


def test_the_rescued_transformer_is_attention_only():
    reader = load_spec("transformer-rescued").single().model.build(50)
    banned = (torch.nn.RNNBase, torch.nn.Conv1d, torch.nn.Conv2d, CharacterCNN)
    assert not any(isinstance(module, banned) for module in reader.modules())
