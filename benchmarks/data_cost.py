"""How the cost of preparing data and of answering grows with their size."""

import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import torch

from benchmarks.support.squad import squad_parser
from qa_models.data.examples.questions import Question
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.dataset.sources import read_questions
from qa_models.inference.trained_model import TrainedModel
from qa_models.readers.bidaf import BiDAFConfig
from trainables.system.process import peak_memory_mb


def write_copies(questions: list[Question], times: int, path: Path) -> None:
    """Write `times` copies of the questions.

    As one SQuAD document, which takes the most memory. Each copy's texts are distinct.
    """
    articles: dict[str, dict[str, list[dict]]] = {}
    for copy in range(times):
        for q in questions:
            answers = [{"text": a.text, "answer_start": a.start} for a in q.answers]
            entry = {"id": f"{q.id}-{copy}", "question": f"{q.question} {copy}", "answers": answers}
            paragraphs = articles.setdefault(f"{q.title} {copy}", {})
            paragraphs.setdefault(f"{q.context} {copy}", []).append(entry)
    data = [
        {"title": title, "paragraphs": [{"context": c, "qas": qas} for c, qas in each.items()]}
        for title, each in articles.items()
    ]
    path.write_text(json.dumps({"data": data}))


def preparing(config: DataConfig) -> tuple[float, float]:
    """Prepare the data. Returns the CPU seconds and the peak memory in GB."""
    began = time.process_time()
    prepare(config)
    return time.process_time() - began, peak_memory_mb() / 2**10


def main() -> None:
    arguments = squad_parser(__doc__).parse_args()
    questions = read_questions(arguments.train, "train")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["QATUNE_CACHE"] = scratch
        data = prepare(DataConfig(train="synthetic:a:50", vectors=arguments.vectors))
        for times in (1, 10):
            write_copies(questions, times, path := Path(scratch, f"{times}.json"))
            config = DataConfig(train=str(path), vectors=arguments.vectors)
            # A spawned process would inherit this one's peak memory. A fork server's does not.
            with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
                seconds, peak = pool.submit(preparing, config).result()
            print(f"preparing {times * len(questions):,} questions: {seconds:.1f} s, {peak:.2f} GB")

        torch.set_num_threads(1)
        reader = BiDAFConfig()
        model = TrainedModel(reader, reader.build(data.summary["vector_width"]), data.vocabulary())
        text = " ".join(dict.fromkeys(question.context for question in questions))
        model.answer("Who?", text[:5000])
        for length in (10_000, 100_000, 1_000_000):
            began = time.process_time()
            model.answer(questions[0].question, text[:length])
            print(f"answering on {length:,} characters: {time.process_time() - began:.2f} s")


if __name__ == "__main__":
    main()
