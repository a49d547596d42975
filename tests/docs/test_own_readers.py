"""What a reader of the user's own may use of `qa_models`."""

import sys

import pytest
import torch
from pydantic import model_validator
from torch import nn

import qa_models
import qatune
from qa_models import Batch, Conflict, Reader, WordEmbedding, WordReaderConfig
from tests.support.commands import tiny


class OwnReader(Reader):
    """Uses all that docs/own-models.md offers, and keeps what it was last given."""

    class Config(WordReaderConfig):
        depth: int = 1
        scale: float = 1.0
        style: str = "plain"
        frozen: bool = False

        @model_validator(mode="after")
        def _shallow_if_narrow(self):
            if self.depth > self.hidden_size:
                raise Conflict("is too deep", ("model.depth", "model.hidden_size"))
            return self

    def __init__(self, config, vector_width):
        super().__init__()
        self.config = config
        self.embedding = WordEmbedding(config, vector_width, config.hidden_size)
        self.output = nn.Linear(config.hidden_size, 2)
        nn.init.ones_(self.output.weight)

    def forward(self, batch):
        self.batch = batch
        context, self.question = self.embedding(batch)
        return self.output(context)

    def parameter_groups(self):
        output = {"params": list(self.output.parameters()), "lr_scale": 0.0}
        return [{"params": list(self.embedding.parameters())}, output]


@pytest.fixture
def spec(monkeypatch):
    monkeypatch.setitem(sys.modules, "own_readers", sys.modules[__name__])
    return tiny(model={"name": "own_readers:OwnReader"}, train={"steps": 9})


def test_the_base_classes():
    assert qa_models.InputError is qatune.InputError
    assert issubclass(Conflict, ValueError)
    assert issubclass(Reader, nn.Module) and issubclass(WordEmbedding, nn.Module)
    assert Reader.__abstractmethods__ == {"forward"}


def test_an_own_reader_trains_and_answers(spec, tmp_path):
    qatune.train(spec, tmp_path / "model", {"model.style": "bold", "model.frozen": True})
    with pytest.raises(qatune.InputError, match="trust_code"):
        qatune.load_model(tmp_path / "model")
    model = qatune.load_model(tmp_path / "model", trust_code=True)
    assert model.answer("When?", "It opened in 1851.").answer in "It opened in 1851."

    reader = model.reader
    assert isinstance(reader.batch, Batch)
    assert (reader.config.style, reader.config.frozen) == ("bold", True)
    assert reader.question.shape == (*reader.batch.question_mask.shape, 8)
    assert reader.batch.context_mask.dtype == torch.bool
    assert reader.output.weight.eq(1).all()  # since its lr_scale is 0


def test_a_search_steps_around_a_conflict(spec):
    space = {"model.depth": {"choice": [2, 12]}, "model.hidden_size": {"choice": [8, 16]}}
    drawn = qatune.check(spec, space).sample(4)
    pairs = {(config["model.depth"], config["model.hidden_size"]) for config in drawn}
    assert pairs == {(2, 8), (2, 16), (12, 16)}
