"""The usual fine-tuning with `transformers.Trainer`. Nothing here uses qatune."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

Row = dict[str, Any]
_USUAL_MAX_ANSWER = 30  # tokens


def fine_tune(name: str, labels: Path, test: Path, bfloat16: bool) -> dict[str, Any]:
    """The test `answers` by id, and the processor time of the training and of answering."""
    torch.set_num_threads(1)
    began = time.process_time()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = usual_trainer(name, labels, scratch, num_train_epochs=2, bf16=bfloat16)
        trainer.train()
        tokenizer, examples = trainer.processing_class, trainer.train_dataset
        trainer.model.save_pretrained(scratch)  # and loaded again without the Trainer's autocast
        model = transformers.AutoModelForQuestionAnswering.from_pretrained(scratch)
        trained = time.process_time()
        # qatune takes the longest answer from the labels, so its peer does too.
        lengths = [each["end_positions"] - each["start_positions"] + 1 for each in examples]
        longest = max(_USUAL_MAX_ANSWER, int(np.percentile(lengths, 99)))
        answers = _answers(model, _windows(tokenizer, _rows(test)), longest)
    seconds = {"seconds": trained - began, "answer_seconds": time.process_time() - trained}
    return {"answers": answers} | seconds


def usual_trainer(name: str, labels: Path, scratch: str, **options: Any) -> Any:
    """It pads each batch to its longest window. `options` are `TrainingArguments`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    examples = [_labelled(*each) for each in _windows(tokenizer, _rows(labels))]
    settings = transformers.TrainingArguments(
        scratch,
        learning_rate=3e-5,
        per_device_train_batch_size=8,
        use_cpu=True,
        save_strategy="no",
        disable_tqdm=True,
        report_to=[],
        **options,
    )
    return transformers.Trainer(model, settings, train_dataset=examples, processing_class=tokenizer)


def _rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _windows(tokenizer: Any, rows: list[Row]) -> list[tuple[Row, Row, dict[int, list[int]]]]:
    """For each window: its row, the model's inputs, and the offsets of its context's tokens."""
    encoded = tokenizer(
        [row["question"] for row in rows],
        [row["context"] for row in rows],
        truncation="only_second",
        max_length=384,
        stride=128,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    owners, offsets = encoded.pop("overflow_to_sample_mapping"), encoded.pop("offset_mapping")
    return [
        (
            rows[owner],
            {key: values[n] for key, values in encoded.items()},
            {at: offsets[n][at] for at, part in enumerate(encoded.sequence_ids(n)) if part == 1},
        )
        for n, owner in enumerate(owners)
    ]


def _labelled(row: Row, inputs: Row, offsets: dict[int, list[int]]) -> Row:
    """A window without the whole answer points at its first token."""
    start = row["answers"]["answer_start"][0]
    end = start + len(row["answers"]["text"][0])
    inside = [at for at, (first, last) in offsets.items() if last > start and first < end]
    text = row["context"][start:end]
    begins, ends = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
    is_whole = inside and offsets[inside[0]][0] <= begins and offsets[inside[-1]][1] >= ends
    first, last = (inside[0], inside[-1]) if is_whole else (0, 0)
    return inputs | {"start_positions": first, "end_positions": last}


@torch.inference_mode()
def _answers(model: Any, windows: list[tuple[Row, Row, Any]], longest: int) -> dict[str, str]:
    best: dict[str, tuple[float, str]] = {}
    for row, inputs, offsets in windows:
        output = model(**{key: torch.tensor([values]) for key, values in inputs.items()})
        places = list(offsets)
        scores = output.start_logits[0, places, None] + output.end_logits[0, None, places]
        allowed = torch.ones_like(scores, dtype=torch.bool).triu().tril(longest - 1)
        first, last = divmod(int(scores.masked_fill(~allowed, -torch.inf).argmax()), len(places))
        text = row["context"][offsets[places[first]][0] : offsets[places[last]][1]]
        found = float(scores[first, last]), text
        best[row["id"]] = max(best.get(row["id"], found), found)
    return {key: text for key, (_, text) in best.items()}
