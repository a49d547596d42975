"""Compare an export's latency with transformers', on one core and the same questions.

    python -m benchmarks.answer_speed dev-v1.1.json --questions 1000

Times are CPU times, with tokenising and decoding. The sides take turns question by question.
"""

import argparse
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers

import qatune
from qa_models.data.examples.questions import Question
from qa_models.data.files.base_models import base_model_folder
from qa_models.dataset.sources import read_questions
from qa_models.inference.engine import Engine
from qa_models.inference.model import Model
from qa_models.onnx.runtime import ExportedModel
from qa_models.scoring.metrics import score_answer

MODEL = "distilbert/distilbert-base-cased-distilled-squad"


class Eager(Engine):
    """transformers' own model, with its default attention, on one unpadded window at a time."""

    batch_tokens = 1

    def __init__(self, folder: Path, positions: int) -> None:
        self.positions = positions
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._first, self._separator = tokenizer("")["input_ids"]  # [CLS] and [SEP]
        self._network = transformers.AutoModelForQuestionAnswering.from_pretrained(folder).eval()

    @torch.inference_mode()
    def logits(self, arrays: dict[str, np.ndarray]) -> list[np.ndarray]:
        question, context = (arrays[n][arrays[f"{n}_mask"]] for n in ("question", "context"))
        ids = [self._first, *question, self._separator, *context, self._separator]
        output = self._network(input_ids=torch.tensor([ids]))
        logits = torch.stack([output.start_logits[0], output.end_logits[0]], 1)
        first = len(question) + 2
        outside = torch.cat([logits[:first], logits[-1:]]).logsumexp(0)
        return [(logits[first:-1] - outside).numpy()]


def sample(source: str, count: int, join: int) -> list[Question]:
    """Draw questions. Each context is `join` paragraphs of its article, including its own."""
    questions, draws = read_questions(source), random.Random(0)
    articles: dict[str, dict[str, None]] = {}
    for question in questions:
        articles.setdefault(question.title, {})[question.context] = None
    chosen = []
    for question in draws.sample(questions, count):
        paragraphs = list(articles[question.title])
        first = max(0, paragraphs.index(question.context) - draws.randrange(join))
        chosen.append(replace(question, context="\n\n".join(paragraphs[first : first + join])))
    return chosen


def open_sides(
    folder: Path, names: list[str], strides: list[int], exports: Path
) -> dict[str, Model]:
    model, sides = qatune.load_model(folder), {}
    for name in names:
        if name == "transformers":
            side: Model = ExportedModel(**vars(model) | {"reader": Eager(folder, model.positions)})
        elif name == "torch":
            side = model
        else:
            if not (exports / name).exists():
                qatune.export_onnx(model, exports / name, int8=name == "int8", warn=lambda _: None)
            side = ExportedModel.load(exports / name, threads=1)
        for stride in strides:
            sides[f"{name}, stride {stride}"] = qatune.load_model(side, stride=stride)
    return sides


def race(sides: dict[str, Model], questions: list[Question]) -> None:
    seconds, scores, answers = ({name: [] for name in sides} for _ in range(3))
    for side in sides.values():
        side.answer("Is it warm?", "Now it is.")
    for question in questions:
        for name, side in sides.items():
            began = time.process_time()
            answer = side.answer(question.question, question.context).answer
            seconds[name].append(time.process_time() - began)
            scores[name].append(100 * score_answer(question, answer)[1])
            answers[name].append(answer)
    words = np.mean([len(question.context.split()) for question in questions])
    print(f"{len(questions)} questions, on contexts of {words:,.0f} words on average\n")
    print("| Side | ms a question | Times as fast | F1 | Against the first | Other answers |")
    print("|---|---|---|---|---|---|")
    first = next(iter(sides))
    for name in sides:
        gains = np.subtract(scores[name], scores[first])
        changed = sum(a != b for a, b in zip(answers[name], answers[first], strict=True))
        print(
            f"| {name} | {1000 * np.mean(seconds[name]):,.0f} "
            f"| {sum(seconds[first]) / sum(seconds[name]):.2f} | {np.mean(scores[name]):.1f} "
            f"| {gains.mean():+.2f} ± {gains.std() / len(gains) ** 0.5:.2f} | {changed} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--join", type=int, default=1, help="paragraphs to a context")
    kinds = ["transformers", "torch", "float32", "int8"]
    parser.add_argument("--sides", nargs="+", choices=kinds, default=["transformers", "int8"])
    parser.add_argument("--strides", nargs="+", type=int, default=[192])
    parser.add_argument("--exports", type=Path, help="where to keep them between runs")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        exports = options.exports or Path(scratch)
        sides = open_sides(base_model_folder(MODEL), options.sides, options.strides, exports)
        race(sides, sample(options.data, options.questions, options.join))


if __name__ == "__main__":
    main()
