"""A spec's `data` section."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field, ValidationInfo, field_validator

from qa_models.data.schema import columns
from qa_models.data.schema.rows import ParsedSource
from qa_models.data.tokenization import words
from qa_models.dataset import sources
from qa_models.dataset.fingerprints import fingerprint
from qa_models.dataset.sources import as_list, one_or_list
from qa_models.scoring import languages
from qa_models.scoring.scoring_set import ScoringSet, left_out_sentences, scoring_set
from qa_models.scoring.seen import Seen
from qa_models.settings import Settings

MAX_SOURCES = 1000  # in one list
MAX_FOLDS = 20
Sources = Annotated[str, Field(min_length=1)] | list[str]  # several are read as one


class DataConfig(Settings):
    """Where the training, validation and test data come from, and how to read them."""

    train: Sources
    # sources, or a share of `train`; by default a share based on its size
    validation: float | Sources | None = None
    validation_limit: int | None = Field(None, ge=1)
    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)  # cross-validation, in place of a share
    train_on_validation: bool = False  # for a final model, which then has no validation score
    test: Sources | None = None
    vectors: str | None = Field(None, min_length=1)
    columns: dict[str, str] | None = None  # from a role, such as context, to the user's name for it
    language: str | None = None  # selects the scoring rules; by default detected from the script
    # How the data is split, tokenised and validated. Runs stored by qatune 0.1.0 have 1.
    version: int = Field(2, ge=1, le=2)

    @property
    def word_tokenizer(self) -> int:
        return 1 if self.version == 1 else words.VERSION

    @property
    def is_split(self) -> bool:
        """Whether validation is a share of the training data."""
        return not isinstance(self.validation, str | list)

    def paths(self) -> dict[str, list[str]]:
        """The files, folders and data sets that each setting names."""
        given = {role: getattr(self, role) for role in ("train", "validation", "test", "vectors")}
        return {role: listed for role, value in given.items() if (listed := as_list(value))}

    def all_paths(self) -> list[str]:
        return [source for listed in self.paths().values() for source in listed]

    def with_paths(self, change: Callable[[str, str], str]) -> "DataConfig":
        """With `change(role, source)` in the place of each source."""
        changed = {
            role: one_or_list([change(role, source) for source in listed])
            for role, listed in self.paths().items()
        }
        return self.model_copy(update=changed)

    def name(self, role: str) -> str:
        """A role's sources, for a message."""
        return ", ".join(self.paths().get(role, ["none"]))

    def read(self, role: str) -> ParsedSource:
        language = self.language or ("squad" if self.version == 1 and role != "test" else None)
        return sources.read_sources(self.paths()[role], role, self.columns, language)

    def test_set(self, seen: Seen) -> tuple[ScoringSet, list[str]]:
        """The test questions without those in `seen`, and notes on what was left out."""
        parsed = self.read("test")
        labelled, notes = sources.scorable(parsed, self.name("test"), self.columns or {})
        kept = scoring_set(labelled, seen, parsed.marks_impossible)
        return kept, notes + [f"data.test: {n}" for n in left_out_sentences(kept.counts(), "test")]

    def fingerprint(self, role: str) -> str:
        return fingerprint(getattr(self, role), role, self.columns)

    @field_validator("train", "validation", "test", mode="before")
    @classmethod
    def _check_list(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if not 0 < len(value) <= MAX_SOURCES:
            raise ValueError(f"must list from 1 to {MAX_SOURCES:,} sources, not {len(value):,}")
        for number, source in enumerate(value):
            if not (source and isinstance(source, str)):
                raise ValueError(f"must list files or data sets, and {source!r:.40} is neither")
            if source in value[:number]:
                raise ValueError(f"lists {source} twice")
        return one_or_list(value)

    @field_validator("validation")
    @classmethod
    def _check_share(cls, value: Any) -> Any:
        if isinstance(value, float) and not 0 < value < 1:
            raise ValueError(f"must be a file, or a share between 0 and 1, not {value:g}")
        return value

    @field_validator("folds", "train_on_validation")
    @classmethod
    def _check_split(cls, value: Any, others: ValidationInfo) -> Any:
        if value and isinstance(others.data.get("validation"), str | list):
            raise ValueError("needs data.validation to be a share of data.train, and not a source")
        return value

    @field_validator("columns", mode="before")
    @classmethod
    def _check_columns(cls, value: Any) -> Any:
        return (columns.check_columns(value) or None) if isinstance(value, dict) else value

    @field_validator("language")
    @classmethod
    def _check_language(cls, value: str | None) -> str | None:
        return languages.language_code(value) if value else None
