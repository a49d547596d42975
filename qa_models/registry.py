"""The readers that `model.name` may name."""

from qa_models.baseline import BaselineConfig
from qa_models.bidaf import BiDAFConfig
from qa_models.qanet import QANetConfig
from qa_models.reader import ReaderConfig
from qa_models.transformer import TransformerConfig

READERS: dict[str, type[ReaderConfig]] = {
    "baseline": BaselineConfig,
    "bidaf": BiDAFConfig,
    "qanet": QANetConfig,
    "transformer": TransformerConfig,
}
