"""The time that a reader takes to answer one typical validation question."""

import time

import numpy as np
import torch

from qa_models.data.batching.corpus import Vocabulary
from qa_models.data.examples.questions import Question
from qa_models.data.tokenization import words
from qa_models.data.tokenization.lexicon import Lexicon
from qa_models.data.tokenization.vectors import Vectors
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.trained_model import TrainedModel
from qa_models.reader import WORDS, Reader, ReaderConfig

_MIN_REPEATS, _MAX_REPEATS = 4, 40


def typical_question(data: PreparedData) -> Question:
    """The question of median context length in characters: the same one for every reader."""
    questions = sorted(data.validation_questions, key=lambda each: len(each.context))
    return questions[len(questions) // 2]


def latency_ms(
    reader: Reader, config: ReaderConfig, data: PreparedData, enough_seconds: float = 0.05
) -> float:
    """The time from text to answer, with torch's current threads and the reader's device.

    It is made robust to other load. On one CPU thread it is the lower quartile of that thread's CPU
    time, since other processes still evict its caches. Otherwise it is the lowest wall time.
    """
    question = typical_question(data)
    model = TrainedModel(config, reader, _vocabulary(config, data, question))
    one_thread = torch.get_num_threads() == 1 and next(reader.parameters()).device.type == "cpu"
    clock, seconds = time.thread_time if one_thread else time.perf_counter, list[float]()
    model.answer_all([question])  # the first call is slow
    while len(seconds) < (_MIN_REPEATS if sum(seconds) > enough_seconds else _MAX_REPEATS):
        began = clock()
        model.answer_all([question])
        seconds.append(clock() - began)
    return 1000 * float(np.quantile(seconds, 0.25 if one_thread else 0))


def _vocabulary(config: ReaderConfig, data: PreparedData, question: Question) -> Vocabulary:
    """A stand-in with only the question's words: as fast to use, without seconds of loading."""
    table = data.validation.table
    if config.tokenizer != WORDS or table is None:
        return data.vocabulary()
    text = f"{question.question} {question.context}"
    spans = words.tokenize(text, data.word_tokenizer)
    known = sorted({text[start:end].lower() for start, end in spans})
    values = np.resize(table.vectors, (len(known), table.vectors.shape[1]))
    return Lexicon(known, Vectors(known, values), data.word_tokenizer)
