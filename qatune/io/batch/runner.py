"""Answer a source of questions, chunk by chunk."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from cluster.logs import get_logger
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.chunks import chunks
from qa_models.data.examples.questions import Question
from qa_models.data.formats.spool import Spool
from qa_models.errors import InputError
from qa_models.inference.answers import Prediction, above_threshold
from qa_models.inference.model import Model, answer_count
from qatune.io.batch.answer_files import write_answers
from qatune.io.batch.answer_warnings import AnswerWarnings
from qatune.io.batch.journal import Journal, journal_path
from qatune.io.data_source import Data, data_name, read_data
from qatune.io.outputs import kinds
from qatune.io.outputs.targets import OutputFile, output_file
from qatune.io.progress import Meter

logger = get_logger(__name__)


class Job:
    """A batch prediction. Call `read`, then `answer`, then iterate over it for the results."""

    def __init__(self, database: sqlite3.Connection, model: Model, top_k: int | None) -> None:
        self.questions, self._journal = Spool(database), Journal(database)
        self._model, self._count, self._is_ranked = model, answer_count(top_k), top_k is not None

    def __iter__(self) -> Iterator[tuple[Question, list[Prediction]]]:
        return ((question, self._journal.get(question)) for question in self.questions)

    def read(self, data: Data, columns: Mapping[str, str] | None) -> None:
        """Read all the data first, so that a bad row is found before any time is spent on
        answers.
        """
        parsed = read_data(data, "test", columns, read=self.questions.read_records)
        for question in parsed.questions:
            self.questions.add(question)
        for note in parsed.notes:
            logger.warning(f"{data_name(data)}: {note}")

    def answer_into(self, target: OutputFile, place: str) -> None:
        """Answer into `target`, which is replaced only when complete. Until then, keep a
        journal.
        """
        if target.is_stream:
            self.answer(place)
            return self._write(target)
        path = journal_path(target.path, self._model, self._count)
        if output_file(path, kinds.JOURNAL, target.inputs).is_stream:
            raise InputError(f"{path}: is in the way of the journal. Remove it.")
        with self._journal.kept_in(path, target.path):
            if self._journal.count:
                logger.warning(
                    f"{path}: holds {self._journal.count:,} answers already. Going on from them."
                )
            try:
                self.answer(place)
                self._write(target)
            except BaseException:
                if self._journal.count:
                    logger.warning(
                        f"{path}: keeps {self._journal.count:,} answers. Predict again to go on."
                    )
                raise
        return path.unlink(missing_ok=True)

    def _write(self, target: OutputFile) -> None:
        with target.writing() as stream:
            write_answers(stream, self, target.path.suffix.lower(), self._is_ranked)

    def answer(self, place: str) -> None:
        answer_warnings, total = AnswerWarnings(self._model), self.questions.count
        read = answered = 0
        with Meter() as meter:
            for chunk in chunks(self.questions):
                for question, _, is_new in self._answer_chunk(chunk, answer_warnings):
                    read, answered = read + len(question.context), answered + 1
                    if is_new:  # answers from the journal would distort the estimate of time left
                        share = (read + answered) / (self.questions.characters + total)
                        meter.update(share, f"{answered:,} of {total:,} questions answered")
        for note in answer_warnings.notes(place):
            logger.warning(note)

    def _answer_chunk(
        self, chunk: list[Question], answer_warnings: AnswerWarnings
    ) -> Iterator[tuple[Question, list[Prediction], bool]]:
        model, waiting = self._model, []
        corpus = Corpus.of(chunk, model.vocabulary)
        answer_warnings.add(chunk, corpus)
        for question in chunk:
            if found := self._journal.get(question):
                yield question, found, False
            else:
                waiting.append(question)
        if not waiting:
            return
        if len(waiting) < len(chunk):
            corpus = Corpus.of(waiting, model.vocabulary)
        for index, found in model.best_answers(corpus, waiting, self._count):
            found = above_threshold(found, model.threshold)
            self._journal.add(waiting[index], found)
            yield waiting[index], found, True


@contextmanager
def new_job(model: Model, top_k: int | None) -> Iterator[Job]:
    # A database without a name is a temporary file, which goes when the process does.
    with closing(sqlite3.connect("")) as database:
        try:
            yield Job(database, model, top_k)
        except sqlite3.OperationalError as error:
            raise OSError(
                f"the questions cannot be kept in a temporary file ({error}). Set TMPDIR to a "
                "folder with room for them."
            ) from error
