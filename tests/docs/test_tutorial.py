"""The commands of docs/tutorial.md are accepted, and the quick ones print what it shows."""

import re
import shlex

import pytest
import typer

from qatune.cli.app import app
from qatune.cli.main import main
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
PAGE = (ROOT / "docs/tutorial.md").read_text().replace("\\\n", "")
# Each command's words, and the output that is shown below it.
STEPS = [
    (shlex.split(line), shown)
    for line, shown in re.findall(r"^(?:\$ )?qatune (.*)\n((?:(?!\$ |```).*\n)*)", PAGE, re.M)
]


def test_every_command_is_accepted():
    commands = typer.main.get_command(app).commands
    parsed = [commands[name].make_context(name, rest).info_name for (name, *rest), _ in STEPS]
    shown = {"data", "check", "search", "table", "report", "retrain", "predict", "evaluate", "fit"}
    assert set(parsed) == shown


def test_the_spec_that_is_shown_is_the_example():
    assert f"```yaml\n{(EXAMPLES / 'towns.yaml').read_text()}```" in PAGE


@pytest.mark.parametrize("name", ["data", "check"])
def test_a_quick_command_prints_what_is_shown(name, capsys, monkeypatch):
    ((words, shown),) = [step for step in STEPS if step[0][0] == name]
    monkeypatch.chdir(EXAMPLES)
    with pytest.raises(SystemExit) as exit:
        main(words)
    assert exit.value.code == 0
    printed = "".join(capsys.readouterr()).replace(f"{EXAMPLES}/", "")
    for line in shown.splitlines():
        assert line.removesuffix("...") in printed
