"""The driver's rules for trials that fail or hang, on the simulated back end."""

import re

import pytest

from cluster.backends.simulated import Simulated
from cluster.run.lease import Lease
from cluster.search.driver import Driver
from cluster.search.observer import Observer
from tests.support.simulation import Simulation
from trainables.state.causes import Hung, ProcessDied, Raised
from trainables.state.reports import Report

RAISES = Report(error=Raised(exception="ValueError", message="no good"))
HANGS = Report(error=Hung(stage="training", seconds=120))
CRASHES = Report(error=ProcessDied(how="SIGSEGV"))
DISK_FULL = Report(error=Raised(exception="OSError", message="No space left"), infrastructure=True)
BUSY = Report()


class Faulty(Simulation):
    """`fault` gives the report that a trial sends in place of progress, if any."""

    def __init__(self, search, fault, **sections):
        super().__init__({"sampler": "random"} | search, **sections)
        self.fault = fault

    def advance(self, trial):
        if report := self.fault(trial):
            return (5 if report is BUSY else 0.01), report
        return super().advance(trial)

    def numbers(self, state):
        return [trial.number for trial in self.trials if trial.state == state]


@pytest.mark.parametrize("report", [RAISES, HANGS, CRASHES], ids=["raises", "hangs", "crashes"])
@pytest.mark.parametrize("workers", [1, 4])
def test_the_first_configs_may_all_fail(report, workers):
    search = Faulty({"trials": 30}, lambda trial: trial.number < 20 and report)
    assert search.run(workers)[0].state == "completed"
    assert (search.info.finished, search.info.error) == (True, "")
    assert search.numbers("failed") == list(range(20))


def test_quick_failures_do_not_outrun_a_sound_trial():
    search = Faulty({"trials": 50}, lambda trial: trial.number != 0 and RAISES)
    search.run(workers=8)
    assert (len(search.trials), search.info.error) == (50, "")
    assert search.numbers("completed") == [0]


def test_a_space_that_mostly_fails_is_searched_to_the_end():
    def fault(trial):
        is_sound = trial.number % 10 == 0 if trial.number < 100 else trial.number % 50 == 0
        return not is_sound and RAISES

    search = Faulty({"trials": 201}, fault)
    search.run()
    assert (len(search.trials), search.info.error) == (201, "")


def test_a_fault_in_every_config_halts_and_a_resume_retries_only_its_victims():
    search = Faulty({"trials": 60}, lambda t: (t.number == 2 or len(search.trials) > 9) and RAISES)
    search.run()
    assert re.search("3[0-3] times in a row", search.info.error)
    assert "of trial 9: ValueError: no good" in search.info.error
    assert not search.info.finished
    search.fault = lambda trial: None
    search.run()
    assert (search.info.finished, search.numbers("failed")) == (True, [2])


def test_a_resume_gets_past_the_configs_that_halted_the_search():
    search = Faulty({"trials": 80}, lambda trial: trial.number < 70 and RAISES)
    for count in (30, 60):
        search.run()
        assert (len(search.trials), search.info.finished) == (count, False)
    assert search.run()[0].state == "completed"
    assert search.numbers("failed") == list(range(70))


def test_a_full_disk_halts_at_once_and_blames_no_config():
    search = Faulty({"trials": 20}, lambda t: {1: HANGS, 9: DISK_FULL}.get(t.number))
    search.run()
    assert "3 times in a row" in search.info.error
    assert (search.numbers("failed"), search.numbers("interrupted")) == ([1], [9])
    search.fault = lambda trial: None
    search.run()
    assert (search.info.finished, search.numbers("failed")) == (True, [1])


def test_the_budget_holds_while_a_trial_is_stuck():
    search = Faulty({"time": 60}, lambda trial: trial.number == 3 and BUSY)
    assert search.run(workers=2, until=1000)[0].state == "completed"
    assert search.info.finished
    assert search.now < 70
    assert (search.trials[3].state, search.trials[3].cause.kind) == ("stopped", "out_of_time")


def test_a_trial_that_time_leaves_interrupted_is_stopped_and_goes_on_with_more_time():
    search = Faulty({"time": 60}, lambda trial: trial.number == 3 and BUSY)
    search.run(workers=2, until=50)
    assert 3 in search.numbers("interrupted")
    search.info.seconds, search.fault = 60, lambda trial: None
    search.run()
    assert (search.info.finished, search.numbers("interrupted")) == (True, [])
    assert (search.trials[3].state, search.trials[3].cause.kind) == ("stopped", "out_of_time")
    search.plan = Simulation({"time": 200, "sampler": "random"}).plan
    search.run()
    assert search.trials[3].evaluations


@pytest.mark.parametrize(("time", "first"), [("1m", 120), ("10m", 300), ("8h", 600)])
def test_a_short_search_waits_less_for_a_first_step(time, first):
    search = Simulation({"time": time})
    driver = Simulated(search.advance, until=0).search(search.plan)
    job = driver.job(driver.record.trials[0], "")
    assert (job.patience, job.first_patience) == (120, first)


@pytest.mark.parametrize(("acquitted", "state"), [(False, "failed"), (True, "interrupted")])
def test_workers_that_went_with_their_nodes_do_not_count(acquitted, state):
    search = Simulation({"trials": 1})
    driver = Driver(search.plan, search.record, Lease(), Observer())
    for _ in range(3):
        trial = driver.next_trial()
        driver.lose(trial, ProcessDied(), "")
        if acquitted:
            driver.retract_crash(trial, trial.step)
    assert trial.state == state


def test_many_failed_configs_do_not_halt_a_search_that_has_sound_ones():
    search = Faulty({"trials": 45}, lambda trial: 4 <= trial.number < 40 and RAISES)
    assert search.run()[0].state == "completed"
    assert (len(search.trials), search.info.finished, search.info.error) == (45, True, "")


def test_after_the_deadline_only_two_more_trials_get_the_chance_to_hang():
    class Hanging(Simulation):
        def advance(self, trial):
            return (120, HANGS) if len(trial.evaluations) == 2 else super().advance(trial)

    search = Hanging({"time": 400, "sampler": "random"})
    search.training_seconds = lambda config: 30
    search.run()
    assert sum(t.broken and t.spells[-1].began >= 400 for t in search.trials) <= 2
    assert 400 < search.now < 400 + 3 * (120 + 30)
    assert "no trial could be trained to the end" in search.info.error
