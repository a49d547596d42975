"""The code that is sent to other machines: Python modules and declared data, and nothing else.

A package's folder often holds a `.env`, a `.git` or a key file too. So no folder is copied whole.
"""

import glob
import json
import os
import tomllib
from collections.abc import Iterator, Set
from functools import cache
from importlib import machinery, metadata
from pathlib import Path, PurePath

from cluster.versions import PACKAGES
from qa_models.errors import InputError
from qa_models.readers import plugins

# As in our own pyproject.toml, which an installed or shipped qatune does not have.
_OWN_DATA = {
    "cluster": ["launch/templates/*.jinja", "search/surrogate/prior.json"],
    "qatune": ["analysis/report/page.html"],
    "search_spaces": ["presets/*.yaml"],
}
_MODULE_SUFFIXES = (*machinery.SOURCE_SUFFIXES, *machinery.EXTENSION_SUFFIXES)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")

Files = dict[str, Path]  # by their path in the copy, such as "my_package/readers.py"


def code_files(readers: Set[str]) -> Files:
    """The files of qatune and of the user's own `readers`."""
    found: Files = {}
    for name in PACKAGES:
        package = Path(__file__).parents[2] / name
        data = [path for pattern in _OWN_DATA.get(name, ()) for path in package.glob(pattern)]
        marker = package / "py.typed"  # by which a node tells our packages from the user's
        found |= _by_name(package, [*_modules(package), *data, marker])
    return found | reader_files(readers)


def reader_files(readers: Set[str]) -> Files:
    """The modules and the declared data of each package that `readers` were imported from."""
    found = {}
    for package in plugins.code_paths(readers):
        if package.is_file():
            found[package.name] = package
        elif package.name not in PACKAGES:
            data = [*_package_data(package), *_installed_files(package)]
            found |= _by_name(package, [*_modules(package), *data])
    return found


def copy_code(readers: Set[str], target: Path) -> list[Path]:
    """Copy all code files into `target`. Returns its top-level packages and modules."""
    files = code_files(readers)
    for name, source in files.items():
        try:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_bytes(source.read_bytes())
        except OSError as error:  # a failed write names no file
            raise OSError(error.errno, error.strerror, error.filename or str(target)) from None
    return sorted({target / PurePath(name).parts[0] for name in files})


def data_declaration(readers: Set[str]) -> str:
    """A pyproject.toml for a copy of the code, so that its data is shipped on from there too."""
    data: dict[str, list[str]] = {}
    for name in reader_files(readers):
        if not name.endswith(_MODULE_SUFFIXES):
            package, _, inside = name.partition("/")
            data.setdefault(package, []).append(glob.escape(inside))
    lines = [f'"{key}" = {json.dumps(value, ensure_ascii=False)}\n' for key, value in data.items()]
    return "".join(["[tool.setuptools.package-data]\n", *lines]) if lines else ""


def _by_name(package: Path, paths: list[Path]) -> Files:
    """Key files by their relative path, dropping hidden files and those outside the package."""
    names = {path.relative_to(package.parent): path for path in sorted(paths) if path.is_file()}
    return {
        name.as_posix(): path
        for name, path in names.items()
        if not any(part.startswith(".") or part == "__pycache__" for part in name.parts)
    }


def _modules(package: Path) -> Iterator[Path]:
    """What `import` can reach. A link counts only if it leads to a module or a package."""
    seen = set()
    for folder, subfolders, names in os.walk(package, followlinks=True):
        seen.add(Path(folder).resolve())
        below = (Path(folder, name) for name in subfolders)
        subfolders[:] = [p.name for p in below if _is_package(p) and p.resolve() not in seen]
        for path in (Path(folder, name) for name in names):
            if all(str(each).endswith(_MODULE_SUFFIXES) for each in (path, os.path.realpath(path))):
                yield path


def _is_package(folder: Path) -> bool:
    if not os.access(folder, os.X_OK) or any((folder / m).exists() for m in _ENVIRONMENT_MARKS):
        return False
    is_plain = not folder.is_symlink() or (folder / "__init__.py").exists()
    return folder.name.isidentifier() and is_plain


def _package_data(package: Path) -> Iterator[Path]:
    """What the pyproject.toml beside the package, or beside its `src`, lists as package data."""
    project = package.parent / "pyproject.toml"
    if package.parent.name == "src" and not project.is_file():
        project = package.parent.parent / project.name
    if not project.is_file():
        return
    try:
        tools = tomllib.loads(project.read_text(encoding="utf-8")).get("tool", {})
        for name, patterns in tools.get("setuptools", {}).get("package-data", {}).items():
            if not isinstance(patterns, list):
                raise TypeError(f"{name} must be a list of patterns")
            if name == "*":
                folders = {module.parent for module in _modules(package)}
            else:
                folders = {package.parent.joinpath(*name.split("."))}
            for folder in (each for each in folders if each.is_relative_to(package)):
                yield from (path for pattern in patterns for path in folder.glob(pattern))
    except (OSError, ValueError, TypeError, AttributeError, NotImplementedError) as error:
        raise InputError(f"{project}: its package-data cannot be read ({error}).") from None


@cache
def _installed_files(package: Path) -> list[Path]:
    """What pip has installed into the package, which is what its build declared."""
    installed = metadata.distributions(path=[str(package.parent)])
    records = (each.files or () for each in installed if each.read_text("RECORD"))
    return [package.parent / f for files in records for f in files if f.parts[0] == package.name]
