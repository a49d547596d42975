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

_MIN_TIMES, _MAX_TIMES = 4, 40


def typical_question(data: PreparedData) -> Question:
    """The one with the median context, by characters, so that every reader gets the same."""
    questions = sorted(data.validation_questions, key=lambda each: len(each.context))
    return questions[len(questions) // 2]


def latency_ms(
    reader: Reader, config: ReaderConfig, data: PreparedData, enough_seconds: float = 0.05
) -> float:
    """From the text to the answer, with torch's present threads and the reader's device.

    Other work on the machine is kept out of it. With one thread of a CPU, this is that thread's
    processor time, which stands still while others run, at the lower quartile of the tries, since
    others also clear its caches. Otherwise it is the time of the quickest try.
    """
    question = typical_question(data)
    model = TrainedModel(config, reader, _vocabulary(config, data, question))
    one_thread = torch.get_num_threads() == 1 and next(reader.parameters()).device.type == "cpu"
    clock, seconds = time.thread_time if one_thread else time.perf_counter, list[float]()
    model.answer_all([question])  # the first call is slow
    while len(seconds) < (_MIN_TIMES if sum(seconds) > enough_seconds else _MAX_TIMES):
        began = clock()
        model.answer_all([question])
        seconds.append(clock() - began)
    return 1000 * float(np.quantile(seconds, 0.25 if one_thread else 0))


def _vocabulary(config: ReaderConfig, data: PreparedData, question: Question) -> Vocabulary:
    """All word vectors take seconds to load. Those of the question's words are as quick to use."""
    table = data.validation.table
    if config.tokenizer != WORDS or table is None:
        return data.vocabulary()
    text = f"{question.question} {question.context}"
    spans = words.tokenize(text, data.word_tokenizer)
    known = sorted({text[start:end].lower() for start, end in spans})
    values = np.resize(table.vectors, (len(known), table.vectors.shape[1]))
    return Lexicon(known, Vectors(known, values), data.word_tokenizer)
