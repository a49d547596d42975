"""The nodes' container image: its Python requirements, and its name."""

import hashlib
import re
from typing import NamedTuple

from cluster import versions
from cluster.ray_runtime.code_bundle import code_files
from cluster.spec.spec import Spec

_REQUIRED = [
    *("boto3", "datasets", "huggingface_hub", "jinja2", "joblib", "nltk", "numpy"),
    *("openpyxl", "optuna", "pandas", "pyarrow", "plotly", "psutil", "pydantic", "pyyaml"),
    *("regex", "rich", "safetensors", "scipy", "torch", "typer"),
]
# For Ray's autoscaler, on the head.
_CLOUD_LIBRARIES = {"gcp": ["google-api-python-client", "cryptography"]}


class Image(NamedTuple):
    name: str  # in full, with the registry and the tag
    registry: str  # the host
    repository: str  # empty unless setup.sh creates it


def requirements(spec: Spec, target: str) -> list[str]:
    """The versions that are installed here, so that the nodes match this machine."""
    names = [*_REQUIRED, *spec.extra_packages(), *spec.search.track]
    found = {name: versions.installed(name) for name in names}
    found["ray[default,tune]"] = versions.installed("ray")
    pins = {
        name: f"{name}=={v.partition('+')[0]}" if v else name + versions.SUPPORTED.get(name, "")
        for name, v in found.items()
    }
    links, build = [], (found["torch"] or "").partition("+")[2]
    # PyPI has only torch's build for the newest CUDA, so other builds come from PyTorch's index. If
    # the trials need GPUs and this machine has the CPU build, the image gets PyPI's.
    if re.fullmatch(r"cu\d+", build) or (build == "cpu" and not spec.resources.gpus):
        pins["torch"] += f"+{build}"
        links = [f"--find-links https://download.pytorch.org/whl/{build}/torch/"]
    return links + sorted(pins.values()) + _CLOUD_LIBRARIES.get(target, [])


def resolve_name(
    given: str | None, default: str, registry: str, contents: list[str], readers: set[str]
) -> Image:
    """The image's full name. One without a slash becomes a repository in `registry`.

    The default tag is a hash of `contents` and the code.
    """
    if given and "/" in given:
        return Image(given, given.partition("/")[0], "")
    repository, _, tag = (given or default).partition(":")
    name = f"{registry}/{repository}:{tag or _digest(contents, readers)}"
    return Image(name, registry.partition("/")[0], repository)


def _digest(contents: list[str], readers: set[str]) -> str:
    """A tag that changes with the content, so that two searches do not replace each other's."""
    digest = hashlib.sha256("\n".join(contents).encode())
    for path in code_files(readers).values():
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
