"""One search on a cluster of real Ray nodes, with its run on S3, and one fault after another."""

import os
import re
import subprocess
from contextlib import suppress

import psutil
import pytest

import qatune
from cluster.run.record import TrialReader
from tests.support.commands import command, spec_file, tiny, wait_for
from tests.support.commands import qatune as run_command
from tests.support.consistency import assert_complete, assert_nothing_lost, survivors
from tests.support.misbehaving import SLEEPY
from tests.support.ray_cluster import ray_cluster
from trainables.storage import open_folder

pytestmark = pytest.mark.slow
# A trial is long enough to be met in the middle, between two rungs.
# With `asha` many go on that far, and few are left to promote at the end.
SPEC = tiny(
    model=SLEEPY,
    train={"steps": 180, "lr": {"log": [1e-3, 1e-2]}},
    search={"trials": 500, "scheduler": "asha"},
)


class Search:
    def __init__(self, cluster, run, spec):
        self.cluster, self.run, self.spec = cluster, run, spec
        self.nodes = [cluster.add_node(), cluster.add_node()]
        self.environment = os.environ | cluster.variables
        self.driver = None
        self._reader = TrialReader(open_folder(run))

    def start(self):
        """Start the driver unless it is going, and wait until trials are past a rung."""
        seen = self.rungs_reached()
        if self.driver is None or self.driver.poll() is not None:
            where = ["--address", self.cluster.address, "--out", self.run, "--resume"]
            self.driver = subprocess.Popen(
                command("search", self.spec, *where), env=self.environment
            )
        wait_for(lambda: self.rungs_reached() > seen or self.driver.poll() is not None)
        assert self.driver.poll() is None

    def read(self):
        return qatune.load_run(self.run)

    def trials(self):
        """For polling. Reading every trial each time would starve the search of the mock S3."""
        return self._reader.read([])

    def rungs_reached(self):
        return sum(len(trial.evaluations) for trial in self.trials())

    def mid_way(self):
        """A trial that has a checkpoint and most of its steps still to go."""
        return wait_for(
            lambda: next(
                (
                    t
                    for t in self.trials()
                    if t.state == "running" and 0 < t.step <= 60 and t.spells[-1].node
                ),
                None,
            )
        )

    def workers(self):
        family = psutil.Process(self.cluster._process.pid).children(recursive=True)
        found = []
        for process in family:
            with suppress(psutil.Error):
                found += [process] * ("Trainable" in " ".join(process.cmdline()[:1]))
        return found


@pytest.fixture(scope="module")
def search(s3, tmp_path_factory):
    with ray_cluster() as cluster:
        search = Search(cluster, f"{s3}/faults", spec_file(tmp_path_factory.mktemp("faults"), SPEC))
        yield search
        if search.driver:
            search.driver.kill()
            search.driver.wait()


def assert_went_on_from_a_checkpoint(search, trial):
    def starts():
        found = re.findall(r"From step (\d+)", qatune.logs(search.run, trial.number))
        return [int(step) for step in found[len(trial.spells) :]]

    assert wait_for(starts)[0] >= trial.step > 0


def test_the_driver_is_killed(search):
    """Slurm's test ends one with SIGTERM, and a search on one machine meets Ctrl-C."""
    search.start()
    while True:  # until the signal meets a trial between two rungs, as it nearly always does
        search.mid_way()
        workers = search.workers()
        search.driver.kill()
        assert search.driver.wait(120) == -9
        assert workers and not survivors(workers)
        before = search.read()
        assert qatune.status(search.run).state == "interrupted"
        search.start()
        if cut := [t for t in before.trials if t.state == "interrupted" and t.step]:
            break
    assert_went_on_from_a_checkpoint(search, cut[0])
    assert_nothing_lost(before, search.read())


def test_a_second_driver_is_refused(search):
    search.start()
    assert qatune.status(search.run).state == "running"
    with pytest.raises(qatune.InputError, match=f"another qatune.*process {search.driver.pid}"):
        qatune.resume(search.run)
    assert search.driver.poll() is None


def test_the_processes_of_trials_are_killed(search):
    search.start()
    before = search.read()
    search.mid_way()
    for worker in search.workers():
        worker.kill()

    def victims():
        cut = [t for t in search.trials() if t.state == "interrupted" or len(t.spells) > 1]
        return [t for t in cut if "process died" in qatune.logs(search.run, t.number)]

    victim = wait_for(victims)[0]
    wait_for(lambda: search.trials()[victim.number].state in ("stopped", "completed"))
    assert_nothing_lost(before, search.read())


def test_a_node_is_lost_and_another_joins(search):
    search.start()
    before = search.read()
    search.cluster.remove_node(search.nodes[0], gracefully=False)
    new = search.cluster.add_node()
    wait_for(lambda: any(new in s.node for t in search.trials() for s in t.spells))
    assert_nothing_lost(before, search.read())
    assert [
        len(list(search.cluster.cache(ip).glob("data-*"))) for ip in (search.nodes[1], new)
    ] == [1, 1]


def test_stop_then_finish_then_retrain_on_the_cluster(search):
    search.start()
    assert qatune.stop(search.run)
    assert search.driver.wait(60) == 130
    before = search.read()
    count = len(before.trials) + 1
    there = {"env": search.environment}
    run_command(
        "resume", search.run, "--trials", count, "--address", search.cluster.address, **there
    )
    after = search.read()
    assert_nothing_lost(before, after)
    assert_complete(after, count)
    assert not survivors(search.workers())

    options = ["--seeds", 2, "--set", "train.steps=45", "--address", search.cluster.address]
    shown = run_command("retrain", search.run, *options, **there)
    assert "mean of 2 seeds" in shown.stdout
    model = qatune.load_model(f"{search.run}/best", trust_code=True)
    assert model.answer("When?", "In 1851.").answer in "In 1851."
