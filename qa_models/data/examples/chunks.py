"""Split a stream of questions into chunks that are small enough to tokenise in memory."""

from collections.abc import Iterable, Iterator

from qa_models.data.examples.questions import Question

MAX_CHUNK_QUESTIONS = 10_000
MAX_CHUNK_CHARACTERS = 8_000_000


def chunks(questions: Iterable[Question]) -> Iterator[list[Question]]:
    chunk, characters = list[Question](), 0
    for question in questions:
        chunk.append(question)
        characters += len(question.question) + len(question.context)
        if len(chunk) >= MAX_CHUNK_QUESTIONS or characters >= MAX_CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
