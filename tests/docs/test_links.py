"""Every link in the docs, and every page or source path that the project names, exists."""

import re
from urllib.parse import unquote

import pytest

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = ("qatune", "cluster", "trainables", "qa_models", "search_spaces", "benchmarks")
FOLDERS = "|".join((*PACKAGES, "examples", "tests", "docs"))
DOCS_PAGE = re.compile(r"(?<![\w/.-])docs/[\w-]+\.md(?:#[\w-]+)?")
SOURCE_FILE = re.compile(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/-]+\.(?:py|yaml|jinja|csv|txt)\b")
QUOTED_FOLDER = re.compile(rf"`((?:{FOLDERS})/(?:[\w-]+/)*)`")
# The files that docs/development.md tells its reader to create.
EXAMPLE_FILES = {"cluster/search/samplers/nearby.py", "cluster/search/schedulers/median.py"}


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that GitHub gives the headings of a page."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        numbered = (f"{slug}-{number}" for number in range(1, len(found) + 2))
        found.add(slug if slug not in found else next(n for n in numbered if n not in found))
    return found


def exists(target, folder, page=None):
    name, _, anchor = unquote(target).partition("#")
    path = folder / name if name else page
    return path.exists() and (not anchor or anchor in anchors(path))


def relative_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def broken_links(page):
    return [target for target in relative_links(page) if not exists(target, page.parent, page)]


def missing_paths(text):
    named = DOCS_PAGE.findall(text) + SOURCE_FILE.findall(text) + QUOTED_FOLDER.findall(text)
    return [name for name in named if name not in EXAMPLE_FILES and not exists(name, ROOT)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_and_paths_of_a_page_exist(page):
    assert broken_links(page) + missing_paths(page.read_text()) == []


def test_the_paths_in_source_templates_and_messages_exist():
    files = [ROOT / name for name in ("Makefile", "pyproject.toml", ".ci/run", "tests/conftest.py")]
    for folder in (*PACKAGES, "examples", "tests/support"):
        for suffix in ("py", "jinja", "yaml", "html"):
            files += (ROOT / folder).rglob(f"*.{suffix}")
    missing = {str(file): names for file in files if (names := missing_paths(file.read_text()))}
    assert missing == {}


def test_the_files_to_read_first_exist():
    page = (ROOT / "docs/development.md").read_text()
    rows = re.findall(r"^\| \**`(\S+/)`\** \|.*\| (.*) \|$", page, re.MULTILINE)
    files = [folder + name for folder, names in rows for name in re.findall("`(.*?)`", names)]
    assert files and [file for file in files if not (ROOT / file).is_file()] == []


def test_every_page_is_in_the_readme_and_every_picture_is_shown():
    listed = {ROOT / target for target in relative_links(ROOT / "README.md")}
    assert set(PAGES[1:]) <= listed
    shown = {page.parent / target for page in PAGES for target in relative_links(page)}
    assert set((ROOT / "docs").glob("*.png")) <= shown


def test_broken_links_and_paths_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# `--set` & more\n## Twice\n## Twice\n```sh\n# Comment\n```\n"
        "[a](#--set--more) [b](page.md#twice-1) [c](https://example.org) [d](#comment) [e](no.md)"
    )
    assert broken_links(page) == ["#comment", "no.md"]
    text = "docs/spec.md#presets, docs/spec.md#no, docs/no.md, cluster/no.py and `tests/no/`"
    assert missing_paths(text) == ["docs/spec.md#no", "docs/no.md", "cluster/no.py", "tests/no/"]
