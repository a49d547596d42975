"""Sentence boundaries, for telling that a context has gained or lost a sentence."""

import regex

_FOOTNOTE = r"\[[\w ]{1,30}\]|:\d[\d–-]*"  # Wikipedia's "[citation needed]" and ":134"
_END = regex.compile(rf"""[.!?…।؟]["'”’)\]]*(?:{_FOOTNOTE})*\s+|[。！？]+[”’」』）]*\s*|\n\s*""")
# A full stop that may end an abbreviation, as in "Dr. Who", "U.S. Army" and "etc. and".
_DOUBTFUL = regex.compile(r"(?<=\b\p{Lu}\p{Ll}{0,3}|\b\p{L})\.|\.\s+[\p{Ll}\d]")
_MAX_PIECES = 4  # that doubtful full stops may cut one sentence into


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """The spans that may be a sentence. At a doubtful full stop, both readings are given."""
    ends = {end.end(): bool(_DOUBTFUL.match(text, end.start())) for end in _END.finditer(text)}
    ends[len(text)] = False
    cuts, spans = [0, *ends], []
    for number, start in enumerate(cuts):
        for end in cuts[number + 1 : number + 1 + _MAX_PIECES]:
            spans.append((start, end))
            if not ends[end]:
                break
    return spans
