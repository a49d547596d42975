"""The versions that a run records, and that its nodes must agree on."""

import sys
from importlib import metadata
from pathlib import Path

# Not read from the package's metadata, which a node that is sent only the code does not have.
VERSION = "0.2.0"
PACKAGES = ("qatune", "cluster", "trainables", "qa_models", "search_spaces")
# As in pyproject.toml, which gives the reason for the upper bounds.
SUPPORTED = {"ray[default,tune]": ">=2.55,<2.62", "torch": ">=2.13,<2.14"}
# What a trial imports, and how many leading parts of its version must equal the driver's.
ON_NODES = {"torch": 2, "numpy": 1, "pydantic": 1, "safetensors": 0, "regex": 0, "psutil": 0}


def installed(name: str) -> str | None:
    """A package's version, or None. Ray's bundled copy (of psutil) counts if there is no other.

    Importing Ray puts its copies first on the path, which must not change an image's requirements.
    """
    path = sorted(sys.path, key=lambda folder: Path(folder).name == "thirdparty_files")
    return next((found.version for found in metadata.distributions(name=name, path=path)), None)


def recorded() -> dict[str, str]:
    found = {name: installed(name) for name in ("torch", "ray", "optuna", "numpy")}
    return {"qatune": VERSION} | {name: version for name, version in found.items() if version}
