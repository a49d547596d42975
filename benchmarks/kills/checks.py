"""What must hold once the last run has ended. Each check returns its figures."""

import json
import math
import re
import signal
import traceback
from collections import Counter
from collections.abc import Callable
from typing import Any

import psutil

import qatune
from benchmarks.kills import reader
from benchmarks.kills.faults import TRIAL_PROCESS, WORKER, named
from benchmarks.kills.site import RUN, Site
from cluster.run.best import read_best
from cluster.run.record import RunRecord
from cluster.run.time_budget import TimeBudget
from cluster.run.trial import Trial
from cluster.workflows.status import RETRAINING
from tests.support.consistency import assert_nothing_lost, survivors
from trainables.state.causes import OutOfTime
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer

# For each fault of a config: the expected kind of cause, and text that its log must contain.
_ENDINGS = {
    "hangs": ("hung", "in wait_for_ever"),
    "holds the GIL": ("hung", "in hold_the_gil"),
    "raises": ("raised", "ValueError"),
    "opens a missing file": ("raised", "FileNotFoundError"),
    "crashes": ("process_died", "Segmentation fault"),
}


def check(site: Site) -> dict[str, Any]:
    """All checks run, so that a long test shows all that is wrong. `failed` has their errors."""
    search, failed = qatune.load_run(RUN), []

    def run(one: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        try:
            return one(site, *arguments)
        except Exception:
            failed.append(traceback.format_exc())
            return {}

    def of_fit(location: str) -> dict[str, Any]:
        """It draws configs that the search has had, and so meets their faults."""
        return (
            run(_results, location) | run(_failure_causes, location) | run(_final_model, location)
        )

    return (
        run(_processes)
        | run(_drivers)
        | run(_results, RUN)
        | run(_failure_causes, RUN)
        | run(_resumed_trials, search)
        | {"fits": [of_fit(location) for location in site.runs[1:]]}
        | {"failed": failed}
    )


def _processes(site: Site) -> dict[str, Any]:
    """No worker and no trial's process outlives the search, while the nodes are still up."""
    everything = list(psutil.process_iter())  # in this namespace, so only what was started here
    left = survivors(named(everything, WORKER) + named(everything, TRIAL_PROCESS))
    assert not left, [process.cmdline() for process in left]
    for host in reversed(site.hosts):
        host.stop_node()
    ours = {1, site.head.pid, site.other.pid, site.store.pid}
    left = survivors([process for process in psutil.process_iter() if process.pid not in ours])
    assert not left, [process.cmdline() for process in left]
    return {"processes left": len(left)}


def _drivers(site: Site) -> dict[str, Any]:
    """A driver that gives up says why, with no traceback. Its output is JSON or nothing."""
    halts = Counter[str]()
    for driver in site.drivers:
        status, said = driver.process.returncode, driver.errors.read_text()
        assert "Traceback" not in said, said[-3000:]
        if output := driver.output.read_text():  # it may have been killed just after that
            assert json.loads(output) and status in (0, -signal.SIGKILL), output
        elif status not in (-signal.SIGKILL, 130):
            errors = re.findall("^error: (.*)", said, re.MULTILINE)
            assert status in (1, 2) and errors, said[-3000:]
            halts[errors[-1]] += 1
    return {"drivers": len(site.drivers), "halts": dict(halts)}


def _results(site: Site, location: str) -> dict[str, Any]:
    """The search is complete, and has every result that a driver printed or had stored."""
    run = qatune.load_run(location)
    assert run.record.info.finished and run.winner
    assert sorted(trial.number for trial in run.trials) == list(range(len(run.trials)))
    assert not {trial.state for trial in run.trials} & {"running", "interrupted"}
    stored = {
        (str(trial.number), str(scores.step), f"{scores.f1:.1f}", f"{scores.loss:.2f}")
        for trial in run.trials
        for scores in trial.evaluations
    }
    reported = set(site.reported(location))
    assert reported <= stored, reported - stored
    for snapshot in site.snapshots[location]:
        assert_nothing_lost(snapshot, run)
    states = Counter(trial.state for trial in run.trials)
    return {"trials": dict(states.most_common()), "reported results": len(reported)}


def _final_model(site: Site, location: str) -> dict[str, Any]:
    """No final training of a `fit` has failed, and its model scores as its result says."""
    run, final = qatune.load_run(location), RunRecord.open(f"{location}/{RETRAINING}")
    assert not any(trial.state == "failed" for trial in final.trials)
    result, budget = read_best(run.record, "result"), TimeBudget.read(run.record.folder)
    test = run.record.info.spec["data"]["test"]
    scores = qatune.evaluate(test, qatune.predict(f"{location}/best", test, trust_code=True))
    assert math.isclose(scores.f1, result["test"]["f1"]), (scores.f1, result["test"])
    assert budget.is_done
    return {"share of its time": round(budget.spent / budget.seconds, 2)}


def _failure_causes(site: Site, location: str) -> dict[str, Any]:
    """Each faulty config has failed for its own reason, and no sound one has failed."""
    faulty = 0
    for trial in qatune.load_run(location).trials:
        fault = reader.fate(site.folder, trial.config["model.tag"])
        message = f"trial {trial.number} ({fault}) is {trial.state}: {trial.reason}"
        if isinstance(trial.cause, OutOfTime):  # perhaps before its fault could show
            continue
        assert (trial.state == "failed") == (fault != reader.SOUND), message
        if fault != reader.SOUND:
            kind, logged = _ENDINGS[fault]
            assert trial.cause.kind == kind, message
            assert logged in qatune.logs(location, trial.number), message
            faulty += 1
    return {"faulty configs": faulty}


def _resumed_trials(site: Site, run: qatune.Run) -> dict[str, Any]:
    """Each trial that was trained in several parts scores exactly as it does in one go."""
    data, rungs = qatune.check(site.spec).data, run.record.info.rungs
    resumed = [trial for trial in run.trials if trial.evaluations and _starts(trial) > 1]
    for trial in resumed:
        again = Trainer(TrialConfig.from_flat(trial.config | {"model.seconds": 0}), data, rungs)
        for scores in trial.evaluations:
            again.advance()
            assert again.progress.evaluations[-1].scores() == scores.scores(), trial.number
    return {"trials in several parts": len(resumed)}


def _starts(trial: Trial) -> int:
    """A supervisor may also start a trial again within one attempt, which only the log shows."""
    return max(len(trial.spells), qatune.logs(RUN, trial.number).count("From step"))
