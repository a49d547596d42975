"""The versions that a run records, and that its nodes must agree on."""

from importlib import metadata

# Not read from the package's metadata, which a node that is sent only the code does not have.
VERSION = "0.2.0"
PACKAGES = ("qatune", "cluster", "trainables", "qa_models", "search_spaces")
# As in pyproject.toml, which gives the reason for the upper bounds.
SUPPORTED = {"ray[default,tune]": ">=2.55,<2.62", "torch": ">=2.13,<2.14"}
# What a trial imports, and how many leading parts of its version must equal the driver's.
ON_NODES = {"torch": 2, "numpy": 1, "pydantic": 1, "safetensors": 0, "regex": 0}


def installed(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def recorded() -> dict[str, str]:
    found = {name: installed(name) for name in ("torch", "ray", "optuna", "numpy")}
    return {"qatune": VERSION} | {name: version for name, version in found.items() if version}
