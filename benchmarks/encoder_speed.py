"""Examples a second in fine-tuning an encoder, against `transformers.Trainer`. It needs no Ray."""

import random
import tempfile
import time
from pathlib import Path

import torch
import transformers

from benchmarks.few_labels import peer
from benchmarks.support.processes import alone
from benchmarks.support.squad import squad_parser
from qa_models.data.formats.writers import questions_file
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.dataset.sources import read_questions
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer

_BATCH, _STEPS = 8, 50  # both sides sort 50 batches at a time, if they sort by length


def our_seconds(encoder: str, folder: Path, threads: int, bfloat16: bool) -> float:
    settings = {"model.name": "pretrained", "model.encoder": encoder, "train.epochs": 1}
    settings |= {"train.batch_size": _BATCH, "train.lr": 3e-5, "train.clip": 1}
    config = TrialConfig.from_flat(settings | {"train.cpu_bfloat16": bfloat16})
    source = DataConfig(train=str(folder / "train.jsonl"), validation=str(folder / "other.jsonl"))
    trainer = Trainer(config, prepare(source, [encoder]), threads=threads, gpu=False)
    trainer.advance()
    assert trainer.progress.examples == _BATCH * _STEPS
    return trainer.progress.train_seconds


def peer_seconds(encoder: str, folder: Path, threads: int, bfloat16: bool, sampling: str) -> float:
    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    options = {"num_train_epochs": 1, "bf16": bfloat16, "train_sampling_strategy": sampling}
    trainer = peer.usual_trainer(encoder, folder / "train.jsonl", str(folder), **options)
    trainer.remove_callback(transformers.PrinterCallback)
    began = time.perf_counter()
    trainer.train()
    return time.perf_counter() - began


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=2)
    given, count = parser.parse_args(), _BATCH * _STEPS
    # Each of these fits in one window, so both sides train on the same tokens.
    short = [each for each in read_questions(given.train, "train") if len(each.context) < 1400]
    questions = random.Random(0).sample(short, count + _BATCH)
    print("| Examples a second | qatune | Trainer | Ratio | Grouped by length | Ratio |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, part in (("train", questions[:count]), ("other", questions[count:])):
            Path(scratch, f"{name}.jsonl").write_bytes(questions_file(part, ".jsonl"))
        for precision in ("float32", "bfloat16"):
            shared = given.encoder, Path(scratch), given.threads, precision == "bfloat16"
            ours = alone(our_seconds, *shared)
            theirs = (alone(peer_seconds, *shared, way) for way in ("random", "group_by_length"))
            cells = " | ".join(f"{count / each:.1f} | {each / ours:.2f}" for each in theirs)
            print(f"| {precision} | {count / ours:.1f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
