"""Subword tokenization with a pretrained encoder's own tokenizer."""

import copy
import re
import tempfile
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from qa_models.data.files.base_models import import_transformers, quiet_transformers
from qa_models.errors import InputError

Piece = tuple[int, int]  # token id and segment id
_CONTROL_CHARACTERS = [chr(code) for code in (*range(0x20), *range(0x7F, 0xA0))]


class SubwordTokenizer:
    """Wraps a `tokenizers.Tokenizer`, which needs neither transformers nor torch."""

    def __init__(self, backend: Any, padding: int) -> None:
        self._backend, self.padding = backend, padding
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True  # "[SEP]" in a user's text stays text

    def split(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and each one's start and end offset. Blank text has one empty token."""
        # A lone surrogate, which JSON allows, becomes "?" and keeps its place.
        safe = text if text.isascii() else text.encode(errors="replace").decode()
        kept_offsets = None
        if self._deleted and self._deleted.search(safe):
            kept_offsets = [
                n for n, character in enumerate(safe) if not self._deleted.match(character)
            ]
            safe = self._deleted.sub("", safe)
        found = self._text_only.encode(safe, add_special_tokens=False)
        offsets = found.offsets
        if kept_offsets:
            starts, ends = [*kept_offsets, len(text)], [0, *(offset + 1 for offset in kept_offsets)]
            offsets = [(starts[start], max(starts[start], ends[end])) for start, end in offsets]
        return found.ids or [self.padding], offsets or [(0, 0)]

    def as_json(self) -> str:
        return self._text_only.to_str()

    @cached_property
    def _deleted(self) -> re.Pattern[str] | None:
        """The control characters that the normalizer deletes, which `split` takes out beforehand.

        If a text begins with one, SentencePiece's normalizer shifts all of its offsets.
        """
        normalize = self._backend.normalizer.normalize_str if self._backend.normalizer else str
        deleted = [c for c in _CONTROL_CHARACTERS if normalize(f"a{c}a") == normalize("aa")]
        return re.compile(f"[{re.escape(''.join(deleted))}]") if deleted else None

    @cached_property
    def _text_only(self) -> Any:
        """The tokenizer without its post-processor, which adds special tokens and trims offsets.

        It trims one character for a token's leading space even if that space is not in the text,
        and so cuts off the word's first letter.
        """
        if self._backend.post_processor is None:
            return self._backend
        backend = copy.deepcopy(self._backend)
        backend.post_processor, backend.encode_special_tokens = None, True
        return backend


class PretrainedTokenizer(SubwordTokenizer):
    """A model folder's tokenizer, loaded with transformers."""

    @quiet_transformers()
    def __init__(self, folder: Path) -> None:
        library = import_transformers()
        try:
            self._tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            backend = self._tokenizer.backend_tokenizer
        except Exception as error:  # the library raises many kinds, with no common base
            _require_sentencepiece(folder)
            raise InputError(f"{folder}: has no tokenizer that gives offsets ({error}).") from error
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise InputError(f"{folder}: has no tokenizer files, such as tokenizer.json.")
        super().__init__(backend, self._tokenizer.pad_token_id or 0)

    @property
    def largest_id(self) -> int:
        """The largest id that an input can hold. Unused special tokens may have larger ones."""
        before, _, between, _, after = self.template
        used = [self.padding, *(token for token, _ in (*before, *between, *after))]
        added = self._backend.get_added_tokens_decoder()
        used += [number for number, token in added.items() if not token.special]
        return max(self._backend.get_vocab_size(with_added_tokens=False) - 1, *used)

    @property
    def has_segments(self) -> bool:
        return "token_type_ids" in self._tokenizer.model_input_names

    @cached_property
    def template(self) -> tuple[list[Piece], Piece, list[Piece], Piece, list[Piece]]:
        """The layout of a question-context pair, such as `[CLS] question [SEP] context [SEP]`.

        Returns the special tokens before the question, a sample question token, the special tokens
        between the texts, a sample context token, and the special tokens after the context.
        """
        pair = self._backend.encode("a", "a")
        pieces, texts = list(zip(pair.ids, pair.type_ids, strict=True)), pair.sequence_ids
        question, context = ([n for n, text in enumerate(texts) if text == t] for t in (0, 1))
        return (
            pieces[: question[0]],
            pieces[question[0]],
            pieces[question[-1] + 1 : context[0]],
            pieces[context[0]],
            pieces[context[-1] + 1 :],
        )

    def files(self) -> dict[str, bytes]:
        return saved_files(self._tokenizer)


def needs_sentencepiece(folder: Path) -> bool:
    """Whether the tokenizer comes as a SentencePiece file alone, which has to be converted."""
    return any(folder.glob("*.model")) and not (folder / "tokenizer.json").exists()


def _require_sentencepiece(folder: Path) -> None:
    installed = find_spec("sentencepiece") and find_spec("google") and find_spec("google.protobuf")
    if needs_sentencepiece(folder) and not installed:
        raise InputError(
            f"{folder}: its tokenizer is a SentencePiece file, which needs two more packages: "
            "pip install sentencepiece protobuf"
        )


@quiet_transformers()
def saved_files(saveable: Any) -> dict[str, bytes]:
    """What `save_pretrained` writes."""
    with tempfile.TemporaryDirectory() as folder:
        saveable.save_pretrained(folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
