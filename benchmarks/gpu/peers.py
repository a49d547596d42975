"""The baselines for GPU throughput: a textbook loop, and transformers' Trainer."""

import tempfile
import threading
import time
import weakref
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch

from benchmarks.support.textbook import textbook_reader, textbook_steps
from qa_models import devices
from qa_models.data.batching.corpus import Corpus
from qa_models.dataset.prepared import PreparedData
from trainables.profiling.throughput import ENDLESS, Train
from trainables.state.config import TrialConfig
from trainables.training.train_step import initial_reader
from trainables.worker.jobs import Job

_WARMING_SECONDS = 1.0


def textbook(job: Job) -> Train:
    torch.set_num_threads(job.threads)
    config, data = TrialConfig.from_flat(job.config | ENDLESS), PreparedData(Path(job.data))
    reader = textbook_reader(initial_reader(config, data)).to(devices.best_device())
    steps = textbook_steps(reader, config, data.train)

    def train(seconds: float) -> int:
        deadline = time.perf_counter() + seconds
        taken = next(n for n, _ in enumerate(steps, 1) if time.perf_counter() >= deadline)
        return taken * config.train.batch_size

    return _warmed(train)


def trainer(job: Job) -> Train:
    """transformers' Trainer: half precision, fused AdamW, and batches padded to their longest.

    Its loop cannot be left and entered again, so it runs in a thread that waits between requests.
    """
    import transformers

    torch.set_num_threads(job.threads)
    config = TrialConfig.from_flat(job.config | ENDLESS)
    data, device = PreparedData(Path(job.data), config.start), devices.best_device()
    deadlines, counts = SimpleQueue[float | None](), SimpleQueue[int | Exception]()

    class Gate(transformers.TrainerCallback):
        def on_train_begin(self, *_: Any, **__: Any) -> None:
            self.deadline, self.steps = deadlines.get(), 0
            if self.deadline is None:
                raise SystemExit

        def on_step_end(self, *_: Any, **__: Any) -> None:
            self.steps += 1
            if time.perf_counter() >= self.deadline:
                torch.ones(1, device=device).item()  # waits for the device
                counts.put(self.steps * config.train.batch_size)
                self.on_train_begin()

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(data.base_model_folder)
    arguments = transformers.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=config.train.batch_size,
        max_steps=config.train.steps,
        learning_rate=config.train.lr,
        bf16=devices.half_type(device) == torch.bfloat16,
        fp16=devices.half_type(device) == torch.float16,
        optim="adamw_torch_fused",
        dataloader_pin_memory=device.type == "cuda",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        report_to=[],
    )
    arguments._n_gpu = min(1, arguments.n_gpu)  # it would take all GPUs of the machine
    theirs = transformers.Trainer(
        transformers.AutoModelForQuestionAnswering.from_pretrained(data.base_model_folder),
        arguments,
        transformers.DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8),
        _Features(data.train, config, tokenizer),
        callbacks=[Gate()],
    )

    def run() -> None:
        try:
            theirs.train()
        except Exception as error:
            counts.put(error)

    def train(seconds: float) -> int:
        deadlines.put(time.perf_counter() + seconds)
        if isinstance(count := counts.get(), Exception):
            raise count
        return count

    threading.Thread(target=run, daemon=True).start()
    weakref.finalize(train, deadlines.put, None)  # which ends the thread, and frees the model
    return _warmed(train)


def _warmed(train: Train) -> Train:
    train(0)
    train(_WARMING_SECONDS if torch.cuda.is_available() else 0)
    return train


class _Features(torch.utils.data.Dataset):
    """Each question's first window, from the tokens that qatune reads too."""

    def __init__(self, corpus: Corpus, config: TrialConfig, tokenizer: Any) -> None:
        self._tokens, self._model = corpus.tokens, config.model
        self._first, self._separator = [tokenizer.cls_token_id], [tokenizer.sep_token_id]

    def __len__(self) -> int:
        return len(self._tokens.questions)

    def __getitem__(self, row: int) -> dict[str, Any]:
        def text(stretches: np.ndarray, max_tokens: int) -> list[int]:
            first, length = stretches[row]
            words = self._tokens.words[first : first + min(length, max_tokens)]
            return words.tolist() + self._separator

        asked = self._first + text(self._tokens.questions, self._model.max_question)
        read = text(self._tokens.contexts, self._model.window)
        start, end = (len(asked) + self._tokens.answers[row]).tolist()
        return {
            "input_ids": asked + read,
            "token_type_ids": [0] * len(asked) + [1] * len(read),
            "start_positions": start,
            "end_positions": end,
        }
