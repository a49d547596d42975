"""A trained model, and the folder that holds all of it: JSON and safetensors, never a pickle."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
from safetensors import SafetensorError

from qa_models import devices
from qa_models.answering import Prediction, answer_all
from qa_models.data.corpus import Corpus
from qa_models.data.files import read_json
from qa_models.data.lexicon import Lexicon
from qa_models.data.questions import Question
from qa_models.data.vectors import Vectors
from qa_models.errors import InputError
from qa_models.reader import Reader, ReaderConfig
from qa_models.registry import READERS

FORMAT = 1


@dataclass(frozen=True)
class TrainedModel:
    config: ReaderConfig
    reader: Reader
    lexicon: Lexicon

    def answer(self, question: str, context: str) -> Prediction:
        """The best span of `context`."""
        for name, text in (("question", question), ("context", context)):
            if not text.strip():
                raise InputError(f"the {name} is empty.")
        return self.answer_all([Question("", question, context)])[0]

    def answer_all(self, questions: Sequence[Question]) -> list[Prediction]:
        corpus = Corpus.of(list(questions), self.lexicon)
        return answer_all(self.reader, self.config, corpus, questions)

    def files(self) -> dict[str, bytes]:
        """The folder's files. `model.json` comes last, since it marks the folder as whole."""
        vectors = self.lexicon.vectors
        weights = {key: value.cpu().clone() for key, value in self.reader.state_dict().items()}
        words = {"frequent": self.lexicon.frequent, "with_vectors": vectors.words}
        description = {"format": FORMAT, "model": self.config.model_dump()}
        return {
            "weights.safetensors": safetensors.torch.save(weights),
            "vectors.safetensors": safetensors.numpy.save({"vectors": np.array(vectors.values)}),
            "words.json": json.dumps(words).encode(),
            "model.json": json.dumps(description, indent=1).encode(),
        }

    @classmethod
    def load(cls, folder: Path) -> "TrainedModel":
        if not (folder / "model.json").is_file():
            is_run = (folder / "run.json").exists()
            hint = f" It is a run: retrain it, and use {folder / 'best'}." if is_run else ""
            raise InputError(f"{folder}: is not a model folder, since it has no model.json.{hint}")
        description, words = read_json(folder / "model.json"), read_json(folder / "words.json")
        if isinstance(description, dict) and description.get("format") != FORMAT:
            raise InputError(
                f"{folder}: has model format {description.get('format')}, and this qatune reads "
                f"format {FORMAT}. Upgrade qatune."
            )
        part = "model.json"
        try:
            config = READERS[description["model"]["name"]].model_validate(description["model"])
            part = "vectors.safetensors"
            values = safetensors.numpy.load_file(folder / part)["vectors"]
            part = "words.json"
            if len(words["with_vectors"]) != len(values):
                raise ValueError("its words do not match the vectors")
            lexicon = Lexicon(words["frequent"], Vectors(words["with_vectors"], values))
            part = "weights.safetensors"
            reader = config.build(values.shape[1])
            reader.load_state_dict(safetensors.torch.load_file(folder / part))
        except (
            OSError,
            LookupError,
            TypeError,
            ValueError,
            RuntimeError,
            SafetensorError,
        ) as error:
            raise InputError(f"{folder / part}: is missing or damaged ({error}).") from error
        return cls(config, reader.to(devices.best_device()), lexicon)
