"""The data and the configs that all parts use: at full size, or small enough for a test."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from qa_models import devices
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import PreparedData, prepare
from qa_models.dataset.sources import read_questions
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer
from trainables.worker.jobs import Job

Flat = dict[str, Any]
_EMBEDDING = {"char_filters": 100, "highway_layers": 2, "dropout": 0.1}
# Those of the presets `squad-gpu` and `pretrained-gpu`, at their largest.
_READERS: dict[str, Flat] = {
    "baseline": {"hidden_size": 100},
    "bidaf": _EMBEDDING | {"hidden_size": 128, "modelling_layers": 2, "self_attention": True},
    "qanet": _EMBEDDING | {"hidden_size": 128, "heads": 8, "blocks": 7, "survival": 0.9},
    "transformer": _EMBEDDING
    | {"hidden_size": 192, "heads": 8, "blocks": 3, "modelling_blocks": 6},
    "pretrained": {},
}
_SMALL = {"hidden_size": 12, "heads": 1, "blocks": 1, "modelling_blocks": 1, "char_filters": 4}


class NotRun(Exception):
    """A part that this machine cannot run, and why."""


@dataclass(frozen=True)
class Workload:
    """The prepared data, and a config for each reader."""

    data: PreparedData
    encoder: str  # empty without transformers
    small: bool

    @property
    def device(self) -> torch.device:
        return devices.best_device()

    @property
    def readers(self) -> list[str]:
        return [name for name in _READERS if self.encoder or name != "pretrained"]

    def config(self, reader: str, changes: Flat | None = None) -> Flat:
        model = {"encoder": self.encoder} if reader == "pretrained" else _READERS[reader]
        if reader not in self.readers:
            raise NotRun("transformers is not installed")
        model = {k: _SMALL.get(k, v) if self.small else v for k, v in model.items()}
        train = {"train.batch_size": 4 if self.small else 32, "train.steps": 1000}
        train["train.lr"] = 3e-5 if reader == "pretrained" else 1e-3
        flat = {f"model.{key}": value for key, value in ({"name": reader} | model).items()}
        return flat | train | (changes or {})

    def trainer(self, reader: str, changes: Flat | None = None, **options: Any) -> Trainer:
        return Trainer(TrialConfig.from_flat(self.config(reader, changes)), self.data, **options)

    def job(self, config: Flat) -> Job:
        return Job(config=config, data=str(self.data.folder), rungs=[], threads=1, gpus=1)


def set_up(train: str, vectors: str | None, small: bool, scratch: Path) -> Workload:
    encoder = _random_encoder(train, small, scratch) if find_spec("transformers") else ""
    source = DataConfig(train=train, vectors=vectors, validation_limit=8 if small else 1000)
    return Workload(prepare(source, [encoder] * bool(encoder)), encoder, small)


def _random_encoder(train: str, small: bool, folder: Path) -> str:
    """Of BERT-base's size, with a vocabulary made from the data. Weights do not change its pace."""
    import transformers
    from tokenizers.implementations import BertWordPieceTokenizer

    pieces = BertWordPieceTokenizer()
    contexts = sorted({question.context for question in read_questions(train, "train")})
    pieces.train_from_iterator(contexts, show_progress=False)
    tokenizer = transformers.BertTokenizer(vocab=pieces.get_vocab())
    sizes = {"hidden_size": 24, "num_attention_heads": 2, "intermediate_size": 24}
    sizes = sizes | {"num_hidden_layers": 1} if small else {}
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(tokenizer), **sizes)
    transformers.logging.disable_progress_bar()
    transformers.BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
