"""Prints the secrets that nodes need, as NAME=VALUE lines. `setup.sh` pipes them to a vault.

`python -m cluster.launch.keys [s3] [ray]` adds this machine's AWS keys, and Ray's token.
"""

import configparser
import os
import secrets
import sys
from collections.abc import Collection
from pathlib import Path

import huggingface_hub

from trainables.system.secrets import OWN_S3_KEYS, ray_token

_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def keys(wanted: Collection[str]) -> dict[str, str]:
    """The secrets by variable name. `wanted` may hold "s3" and "ray"."""
    found = {name: os.environ.get(name) for name in OWN_S3_KEYS}
    if "s3" in wanted and not all(found.values()):
        found = _aws_keys()
    found["HF_TOKEN"] = huggingface_hub.get_token()
    if "ray" in wanted:
        found["RAY_AUTH_TOKEN"] = ray_token() or _new_ray_token()
    return {name: value for name, value in found.items() if value}


def _aws_keys() -> dict[str, str | None]:
    if _AWS_KEYS[0] in os.environ:
        return {name: os.environ.get(name) for name in _AWS_KEYS}
    saved = configparser.ConfigParser(interpolation=None)
    saved.read(os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or Path.home() / ".aws/credentials")
    profile = os.environ.get("AWS_PROFILE", "default")
    return {name: saved.get(profile, name, fallback=None) for name in _AWS_KEYS}


def _new_ray_token() -> str:
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray/auth_token")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_text(secrets.token_hex(32))
    return ray_token()


if __name__ == "__main__":
    lines = keys(sys.argv[1:])
    if "s3" in sys.argv and not any("ACCESS_KEY" in name for name in lines):
        print("warning: there are no S3 keys here, so the nodes need a role.", file=sys.stderr)
    print("# qatune")  # a vault refuses an empty secret
    print("".join(f"{name}={value}\n" for name, value in lines.items()), end="")
