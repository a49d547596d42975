"""Runs of commit dfec771, on data that today's parsers read differently. Never regenerate them.

`file`, `sheet`: dates that Excel rewrote. `folder`, `member`: labellers who disagree.
"""

import openpyxl
import pytest

import qatune

READ_DIFFERENTLY = ["file", "sheet", "folder", "member"]
WARNING = "are not comparable"


class Notes(qatune.Observer):
    def __init__(self):
        self.text = ""

    def noted(self, note):
        self.text += note


@pytest.fixture
def project(copy_of, without_ray):
    """A copy of the project, whose runs name the copy's data."""
    folder = copy_of("lamps")
    for path in folder.rglob("run.json"):
        path.write_text(path.read_text().replace("/tmp/lamps", str(folder)))
    return folder


@pytest.mark.parametrize("name", [*READ_DIFFERENTLY, "clean"])
def test_it_resumes_and_retrains_and_says_if_scores_do_not_compare(project, name):
    run, resumed, retrained = project / f"{name}-run", Notes(), Notes()
    trials = qatune.resume(run, overrides=["search.scheduler=none"], observer=resumed).trials
    assert [trial.state for trial in trials] == ["completed"] * 2
    assert all(qatune.logs(run, n).count("From step 0 ") == 0 for n in range(2))
    assert qatune.retrain(run, baseline=False, observer=retrained).validation["loss"] > 0
    assert (WARNING in resumed.text) == (WARNING in retrained.text) == (name != "clean")


@pytest.mark.parametrize(("name", "trainings"), [("clean", 1), ("folder", 2)])
def test_a_retraining_reuses_only_scores_on_the_same_questions(project, name, trainings):
    run = project / f"{name}-run"
    for _ in range(2):
        qatune.retrain(run, baseline=False, refit=False)
        assert len(list((run / "retraining/trials").iterdir())) == trainings


@pytest.mark.parametrize("name", [*READ_DIFFERENTLY, "clean"])
def test_a_new_search_takes_over_only_scores_on_the_same_questions(project, name):
    earlier = project / f"{name}-run"
    spec = qatune.load_run(earlier).record.info.spec
    spec["search"] |= {"start_from": str(earlier), "trials": 1}
    trials = qatune.search(spec, out=project / "next").trials
    assert sum(trial.origin is not None for trial in trials) == (2 if name == "clean" else 0)
    for _ in ("as stored", "upgraded"):
        notes = " ".join(qatune.compare([earlier, project / "next"]).attrs["notes"])
        assert ("scored on different data" in notes) == (name != "clean")
        qatune.resume(earlier)


def test_a_change_after_the_upgrade_is_refused(project):
    qatune.resume(project / "sheet-run")
    book = openpyxl.load_workbook(project / "book.xlsx")
    book.active["C2"] = "Leeds"
    book.save(project / "book.xlsx")
    with pytest.raises(qatune.InputError, match=r"data\.train .* has changed"):
        qatune.resume(project / "sheet-run")
