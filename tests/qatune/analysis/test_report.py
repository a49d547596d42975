"""The report in a real browser."""

import json
import re
import shutil
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

import qatune
from cluster.run.lease import driving
from cluster.workflows.retraining.breakdown import breakdown
from qa_models.data.examples.questions import Answer, Question
from qa_models.inference.answers import Prediction
from tests.support.noisy import reversing, saved
from tests.support.simulation import Simulation
from trainables.storage import open_folder

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
]
MARKUP = '</script><img src=x onerror="document.title=1"><b>&amp;'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def opened(browser, tmp_path):
    faults = []

    def open_report(run, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith("file:") or faults.append(request)
        )
        page.goto(qatune.load_run(run).report(tmp_path / "report.html").as_uri())
        page.wait_for_function("() => !document.querySelector('.plot:empty:not([hidden] *)')")
        return page

    yield open_report
    assert faults == []


@pytest.mark.parametrize("width", [1200, 375])
def test_every_chart_is_drawn_and_the_page_fits(opened, run, width):
    page = opened(run, width)
    groups = page.eval_on_selector_all(
        ".plot:visible", "plots => plots.map(p => p.dataset.group.split('-')[0])"
    )
    assert set(groups) == {"progress", "fronts", "health", "parallel", "slices", "heat", "timeline"}
    assert page.locator(".plot:has(.js-line, .point, .hm)").count() == len(groups)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("h2").first.inner_text() == "Findings"


def test_the_reader_switches_rungs_and_is_told_where_they_differ(opened, tmp_path):
    page = opened(saved(tmp_path / "run", 60, reversing, train={"lr": {"log": [1e-4, 1e-1]}}))
    notes = page.locator("figure:has([data-group^=slices]):visible", has_text="model.blocks")
    assert page.locator(".rungs [aria-pressed=true]").inner_text().startswith("After 120 ")
    assert "After 40 examples: it matters, and 1 is highest." in notes.inner_text()
    page.locator(".rungs button").first.click()
    assert "it matters, and 4 is highest." in notes.inner_text()
    assert "model.blocks matters: 1 beats" in page.locator(".answers:visible").inner_text()
    assert (notes.locator(".point").count() >= 60, page.url[-7:]) == (True, "#rung-1")


def test_the_report_follows_a_search_to_its_end(tmp_path, monkeypatch):
    simulation = Simulation({"trials": 4, "sampler": "random"})
    simulation.run(until=2)
    run = simulation.save(tmp_path / "run")
    monkeypatch.setattr("qatune.analysis.run.time", SimpleNamespace(monotonic=float, sleep=float))
    with driving(open_folder(run)):
        reports = qatune.load_run(run).follow_report()
        first = next(reports).read_text()
        simulation.run()
        simulation.save(run)
    (last,) = (path.read_text() for path in reports)
    assert ("location.reload(), 30000" in first, "not finished" in first) == (True, True)
    assert ("location.reload(), 30000" in last, "4 trials in" in last) == (False, True)


def test_the_trials_sort_by_number_and_scores_within_their_rung(opened, run):
    page = opened(run)

    def after_clicking(name, column):
        page.locator("#trials th").get_by_text(name, exact=True).click()
        cells = page.locator(f"#trials td:nth-child({column})").all_text_contents()
        return [float(text) for text in cells if text != "-"]

    assert after_clicking("trial", 1) == list(range(60))
    assert after_clicking("trial", 1) == list(range(60))[::-1]
    rungs = after_clicking("f1", 4)
    assert rungs == sorted(rungs, reverse=True)


def test_users_text_stays_text(opened, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    record = qatune.load_run(copy).record
    record.info.spec["name"] = MARKUP
    record.save_info()
    record.trials[0].spells[0].node = MARKUP
    record.save_trial(record.trials[0])
    question = Question("q", MARKUP, f"Ada {MARKUP} Finch", (Answer("Ada", 0),))
    found = breakdown([question], [Prediction(MARKUP, 4, 4 + len(MARKUP), 1, 0, None)])
    (copy / "best").mkdir()
    (copy / "best/model.json").touch()
    (copy / "best/breakdown.json").write_text(json.dumps(found))
    page = opened(copy)
    assert page.locator("h1").inner_text() == page.locator(".sample b").inner_text() == MARKUP
    assert page.locator(".sample mark").all_inner_texts() == ["Ada", MARKUP]
    assert f"{MARKUP} 1" in page.locator("[data-group=timeline] .ytick").all_text_contents()
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(("until", "text"), [(0.5, "no winner yet"), (99, "Trial 0 won")])
def test_a_run_with_no_finished_trial_or_one(opened, simulate, until, text):
    assert text in opened(simulate({"trials": 1}, until=until)).locator(".findings").inner_text()


def test_it_opens_with_the_verdict_and_the_baselines_and_rounds_its_axes(opened, tmp_path):
    record = qatune.load_run(saved(tmp_path / "run", 8, reversing, scheduler="none")).record
    for trial in record.trials:
        trial.parameters, trial.recipe = 65_192_450, trial is record.info.ranked(record.trials)[-1]
        record.save_trial(trial)
    page, verdict = opened(tmp_path / "run"), qatune.load_run(tmp_path / "run").verdict()
    assert page.locator(".verdict dt").all_inner_texts() == ["Result", "Worth it?", "Next"]
    assert page.locator(".verdict code").inner_text() == verdict.next.command
    bars = page.locator(".verdict .bartext").all_text_contents()
    assert bars == [f"{each.f1:.1f}" for each in verdict.scores] and len(bars) == 2
    ticks = page.locator(".xtick, .ytick").all_text_contents()
    assert "60M" in ticks and not [tick for tick in ticks if re.search(r"[1-9]\.\d{4}", tick)]
