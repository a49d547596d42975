"""What a run takes along to a cluster. test_jobs.py sends it to one."""

import shutil

from cluster.run.create import add_plan, new_record
from cluster.run.resume.changes import refuse_changed_data
from cluster.run.resume.overrides import stored_spec
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from cluster.workflows.submission import ship_if_local
from qa_models.data.examples import synthetic
from qa_models.data.schema import layouts
from tests.support.commands import spec_file, tiny
from trainables.storage import open_folder


def test_a_data_sets_folder_counts_as_unchanged_once_it_is_shipped(tmp_path):
    import datasets

    rows = [*map(layouts.to_row, synthetic.read("synthetic:mine:200"))]
    datasets.Dataset.from_list(rows).save_to_disk(tmp_path / "set")
    spec = load_spec(spec_file(tmp_path, tiny() | {"data": {"train": "set"}}))
    record, plan = new_record(spec, open_folder(tmp_path / "run")), make_plan(spec)
    add_plan(record, plan)
    ship_if_local(record, spec)
    shutil.rmtree(tmp_path / "set")
    shipped = make_plan(stored_spec(record))
    refuse_changed_data(record, shipped, apart_from=set())
    assert shipped.data.validation_questions == plan.data.validation_questions
