"""A spec's `data` section."""

from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from qa_models.data.schema import columns
from qa_models.data.schema.rows import ParsedSource
from qa_models.data.tokenization import words
from qa_models.dataset import sources
from qa_models.dataset.fingerprints import fingerprint
from qa_models.scoring import languages
from qa_models.scoring.scoring_set import ScoringSet, left_out_sentences, scoring_set
from qa_models.scoring.seen import Seen
from qa_models.settings import Settings


class DataConfig(Settings):
    """Where the training, validation and test data come from, and how to read them."""

    train: str = Field(min_length=1)
    # a source, or a share of `train`; by default a share based on its size
    validation: float | str | None = None
    validation_limit: int | None = Field(None, ge=1)
    train_on_validation: bool = False  # for a final model, which then has no validation score
    test: str | None = Field(None, min_length=1)
    vectors: str | None = Field(None, min_length=1)
    columns: dict[str, str] | None = None  # from a role, such as context, to the user's name for it
    language: str | None = None  # selects the scoring rules; by default detected from the script
    # How the data is split, tokenised and validated. Runs stored by qatune 0.1.0 have 1.
    version: int = Field(2, ge=1, le=2)

    @property
    def word_tokenizer(self) -> int:
        return 1 if self.version == 1 else words.VERSION

    def paths(self) -> dict[str, str]:
        """The settings that name a file, a folder or a data set."""
        given = {role: getattr(self, role) for role in ("train", "validation", "test", "vectors")}
        return {role: source for role, source in given.items() if isinstance(source, str)}

    def read(self, role: str) -> ParsedSource:
        language = self.language or ("squad" if self.version == 1 and role != "test" else None)
        return sources.read_source(self.paths()[role], role, self.columns, language)

    def test_set(self, seen: Seen) -> tuple[ScoringSet, list[str]]:
        """The test questions without those in `seen`, and notes on what was left out."""
        parsed = self.read("test")
        labelled, notes = sources.scorable(parsed, self.paths()["test"], self.columns or {})
        kept = scoring_set(labelled, seen, parsed.marks_impossible)
        return kept, notes + [f"data.test: {n}" for n in left_out_sentences(kept.counts(), "test")]

    def fingerprint(self, role: str) -> str:
        return fingerprint(self.paths()[role], role, self.columns)

    @field_validator("validation")
    @classmethod
    def _check_share(cls, value: float | str | None) -> float | str | None:
        if isinstance(value, float) and not 0 < value < 1:
            raise ValueError(f"must be a file, or a share between 0 and 1, not {value:g}")
        return value

    @field_validator("train_on_validation")
    @classmethod
    def _check_split(cls, value: bool, others: ValidationInfo) -> bool:
        if value and isinstance(others.data.get("validation"), str):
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
