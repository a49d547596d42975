"""Redact Ray's token, the Hub's token and S3's keys from text that is stored or shown."""

import os
import re
from contextlib import suppress
from pathlib import Path

# For a store that is not Amazon's, on a machine whose AWS_* keys or role must stay Amazon's.
OWN_S3_KEYS = ("QATUNE_S3_ACCESS_KEY_ID", "QATUNE_S3_SECRET_ACCESS_KEY")
_SECRET_VARIABLES = (
    *("RAY_AUTH_TOKEN", "HF_TOKEN"),
    *("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", OWN_S3_KEYS[1]),
)
_MIN_SECRET_LENGTH = 8  # anything shorter would match ordinary text


def ray_token() -> str:
    """The token, from where Ray looks for it; empty if there is none."""
    if token := os.environ.get("RAY_AUTH_TOKEN", "").strip():
        return token
    with suppress(OSError, ValueError, RuntimeError):
        path = os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token"
        return Path(path).read_text(encoding="utf-8").strip()
    return ""


def redacted(text: str) -> str:
    for secret in (ray_token(), *(os.environ.get(name, "").strip() for name in _SECRET_VARIABLES)):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[redacted]")
    return re.sub(r"(?<=://)[^/\s@]*:[^/\s@]*@", "[redacted]@", text)
