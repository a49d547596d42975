import re

import pytest
from nbclient import NotebookClient
from nbformat import v4

import qatune
from tests.support.paths import ROOT

DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_python_examples_run_in_a_notebook(tmp_path):
    notebook = v4.new_notebook(
        cells=[*map(v4.new_code_cell, [*blocks("python.md", "python"), "run"])]
    )
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "<table" in notebook.cells[-1].outputs[0].data["text/html"]
    shown = [out.get("data", {}).get("text/plain", "") for c in notebook.cells for out in c.outputs]
    assert any(re.match(r"\[100%, about 0s left\] .*step \d+ of \d+", text) for text in shown)
    assert "The retrained model" in qatune.load_run(tmp_path / "runs/example").report().read_text()


def test_the_example_spec_is_valid(tmp_path):
    (tmp_path / "spec.yaml").write_text(blocks("spec.md", "yaml")[0])
    plan = qatune.check(tmp_path / "spec.yaml", {"data": {"train": "synthetic:a:99"}})
    assert plan.rungs[-1] == 2000 * 32
