"""Any number of questions, in portions that are small enough to hold and to tokenise."""

from collections.abc import Iterable, Iterator

from qa_models.data.examples.questions import Question

MAX_CHUNK_QUESTIONS, MAX_CHUNK_CHARACTERS = 10_000, 8_000_000  # the second in characters


def chunks(questions: Iterable[Question]) -> Iterator[list[Question]]:
    chunk, text = list[Question](), 0
    for question in questions:
        chunk.append(question)
        text += len(question.question) + len(question.context)
        if len(chunk) >= MAX_CHUNK_QUESTIONS or text >= MAX_CHUNK_CHARACTERS:
            yield chunk
            chunk, text = [], 0
    if chunk:
        yield chunk
