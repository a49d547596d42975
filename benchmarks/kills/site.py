"""The soak test's hosts, store and driver. Whatever dies is restarted, as by an operator."""

import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar
from urllib.request import ProxyHandler, Request, build_opener

import qatune
from benchmarks.kills import reader
from benchmarks.kills.hosts import HEAD_IP, RAY_PORT, two_hosts
from cluster.run.record import RunRecord
from cluster.workflows.status import RETRAINING
from qa_models.errors import InputError
from tests.support.commands import command, spec_file, tiny, wait_for

T = TypeVar("T")
RUN = "s3://runs/search"
_FIT_SECONDS = 150
_STORE_PORT = 9000
_STORE = f"http://{HEAD_IP}:{_STORE_PORT}"
_RESULT = re.compile(r"trial (\d+) \w+ at step (\d+), F1 ([\d.]+), loss (\d+\.\d+)")


class Driver(NamedTuple):
    process: subprocess.Popen[bytes]
    output: Path
    errors: Path
    run: str


class Site(ExitStack):
    def __init__(self, folder: Path, logs: Path) -> None:
        super().__init__()
        self.folder, self._logs = folder, logs
        self.store_fault = folder / "store-fault"  # a file with its name, or empty
        self.drivers: list[Driver] = []  # all that were started
        self.runs = [RUN]  # the search, and then each `fit`
        # Each run, as it was whenever a driver had ended.
        self.snapshots: defaultdict[str, list[qatune.Run]] = defaultdict(list)

    def __enter__(self) -> Self:
        for each in (self._logs, self.folder / "orders", self.folder / "fates"):
            each.mkdir(parents=True)
        _set_environment(self.folder)
        self.spec = spec_file(self.folder, _spec(self.folder))
        self.hosts = self.head, self.other = two_hosts(self.folder, self._logs)
        for host in self.hosts:
            self.callback(subprocess.run, ["umount", "--lazy", host.disk])
        self.store_fault.touch()
        arguments = [HEAD_IP, str(_STORE_PORT), self.store_fault]
        self.store = subprocess.Popen([sys.executable, "-m", "benchmarks.kills.store", *arguments])
        wait_for(_bucket_is_made)
        return self

    @property
    def driver(self) -> subprocess.Popen[bytes]:
        return self.drivers[-1].process

    def reported(self, run: str) -> list[tuple[str, str, str, str]]:
        """Each trial, step, F1 and loss that any driver of the run has printed."""
        said = (each.errors.read_text() for each in self.drivers if each.run == run)
        return [found for text in said for found in _RESULT.findall(text)]

    def until(self, condition: Callable[[], T]) -> T:
        """Wait for something, and meanwhile start whatever has ended."""

        def mend_and_look() -> T:
            for host in self.hosts:
                host.keep_node_up()
            if not self.drivers or self.driver.poll() is not None:
                self._continue_run()
            return condition()

        return wait_for(mend_and_look)

    def await_progress(self) -> None:
        before = self._progress()
        self.until(lambda: self._progress() > before)

    def finish_search(self) -> None:
        """Once every ordered fault has found its config, let the search end with those it has."""
        self.until(lambda: not any((self.folder / "orders").iterdir()))
        self.driver.send_signal(signal.SIGINT)
        self.driver.wait(240)
        self._start_driver("resume", RUN, "--trials", len(qatune.load_run(RUN).trials))
        self._await_end()

    def begin_fit(self) -> None:
        """From now on, one `fit` follows another."""
        self.runs.append(f"s3://runs/fit-{len(self.runs)}")
        self._start_fit()

    def finish_fit(self) -> None:
        if self.driver.wait(600):  # it had not yet noticed the last fault
            self._start_fit()
        self._await_end()

    def _progress(self) -> tuple[int, int, int]:
        """It rises with each new run, each result, and each stored step of a final training."""
        run, steps = self.runs[-1], 0
        with suppress(InputError):
            steps = sum(trial.step for trial in RunRecord.open(f"{run}/{RETRAINING}").trials)
        return len(self.runs), len(self.reported(run)), steps

    def _continue_run(self) -> None:
        if self.runs[-1] == RUN:
            self._start_driver("search", self.spec, "--out", RUN, "--resume")
        elif self.driver.returncode:
            self._start_fit()
        else:
            self.begin_fit()

    def _start_fit(self) -> None:
        self._start_driver(
            "fit", self.spec, "--time", _FIT_SECONDS, "--out", self.runs[-1], "--resume"
        )

    def _await_end(self) -> None:
        deadline = time.monotonic() + 600
        while self.driver.poll() is None:
            assert time.monotonic() < deadline, "the run does not end"
            self.other.keep_node_up()
            time.sleep(0.5)
        assert self.driver.returncode == 0, self.drivers[-1].errors.read_text()

    def _start_driver(self, *arguments: object) -> None:
        if self.reported(run := self.runs[-1]):
            self.snapshots[run].append(qatune.load_run(run))
        stem = self._logs / f"driver-{len(self.drivers):03d}"
        output, errors = stem.with_suffix(".json"), stem.with_suffix(".log")
        line = command(*arguments, "--address", f"{HEAD_IP}:{RAY_PORT}", "--format", "json")
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            variables = os.environ | self.head.variables
            process = subprocess.Popen(line, stdout=stdout, stderr=stderr, env=variables)
        self.drivers.append(Driver(process, output, errors, run))


def _spec(folder: Path) -> dict[str, object]:
    model = {"name": reader.NAME, "folder": str(folder), "tag": {"int": [0, 10**12]}}
    return tiny(
        model=model | {"dropout": 0.1, "seconds": 0.03},
        train={"steps": 180, "lr": {"log": [3e-3, 3e-2]}},
        search={"trials": 10_000, "sampler": "random"},
        resources={"patience": "5s"},
        retrain={"epochs": 1000},  # so that a `fit` takes all its time
    )


def _set_environment(folder: Path) -> None:
    for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_AUTH"))]:
        del os.environ[name]
    # With this file in HOME, Ray does not ask cloud metadata addresses where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        HOME=str(folder),
        PYTHONPATH=str(Path(__file__).parents[2]),
        QATUNE_CACHE=str(folder / "cache"),
        AWS_ENDPOINT_URL=_STORE,
        AWS_ACCESS_KEY_ID="made-up",
        AWS_SECRET_ACCESS_KEY="a-made-up-secret",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_worker_niceness="0",
        RAY_enable_worker_prestart="0",
        RAY_prestart_worker_first_driver="0",
        # A silent node is given up after about 8 seconds, so that some cuts lose it and some not.
        RAY_health_check_period_ms="1000",
        RAY_health_check_timeout_ms="1000",
        RAY_health_check_failure_threshold="4",
    )


def _bucket_is_made() -> bool:
    request = Request(f"{_STORE}/runs", method="PUT")
    with suppress(OSError), build_opener(ProxyHandler({})).open(request):
        return True
    return False
