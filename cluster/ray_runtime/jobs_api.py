"""A run's job on the Ray Jobs API. `job.json` in the run says which cluster has it, and its id."""

import os
import shlex
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from cluster import versions
from cluster.ray_runtime import code_bundle, known_addresses, private
from cluster.ray_runtime.connection import (
    PRETEND_GPUS,
    SUBMITTED,
    authenticated,
    is_jobs_address,
)
from qa_models.errors import InputError
from qa_models.readers import plugins
from trainables.storage import Folder
from trainables.system.environment import environment
from trainables.system.secrets import redacted

_FILE = "job.json"
ACTIVE = ("pending", "running")


class SubmittedJob(BaseModel):
    """The contents of `job.json`, with calls to the job's cluster."""

    address: str
    id: str = Field(pattern=r"^qatune-\w+$")  # it becomes part of a URL
    command: str  # "resume" or "retrain"
    code: list[str] = []  # the files of the user's readers that were sent with it

    @classmethod
    def of(cls, run: Folder, address: str | None = None) -> "SubmittedJob | None":
        """The run's job, if it has one. `address`, given by the user, replaces the stored one."""
        try:
            job = cls.model_validate_json(run.read(_FILE))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if address is None:
            return job
        _check_form(address)
        known_addresses.add(address)
        return job.model_copy(update={"address": address})

    def checked_address(self) -> str:
        """The job's address, if this user has given it before.

        Anyone may have written `job.json`, and whoever is at its address is sent the token.
        """
        if not (is_jobs_address(self.address) and known_addresses.has(self.address)):
            raise InputError(
                f"{_FILE} names {self.address}, which you have not given on this machine, so your "
                f"token is not sent there. If that is your cluster, pass --address {self.address} "
                "once. `qatune resume RUN --address local` continues the run here."
            )
        return self.address

    def state(self) -> tuple[str, str]:
        """Pending, running, stopped, succeeded or failed, and Ray's message."""
        with _client(self.checked_address()) as client:
            info = client.get_job_info(self.id)
        return info.status.value.lower(), redacted(info.message or "")

    def output(self) -> str:
        with _client(self.checked_address()) as client:
            return redacted(client.get_job_logs(self.id))

    def stop(self) -> None:
        with _client(self.checked_address()) as client:
            client.stop_job(self.id)


def check_cluster(address: str) -> None:
    """Refuse a cluster that cannot be reached, rejects the token, or runs another Ray."""
    with _client(address) as client:
        client.list_jobs()
        theirs = private.cluster_version(client)
    known_addresses.add(address)
    ours = versions.installed("ray") or ""
    if theirs.split(".")[:2] != ours.split(".")[:2]:
        raise InputError(f"{address}: runs Ray {theirs}, and this machine has {ours}.")


def send(
    address: str, run: Folder, readers: Set[str], command: str, arguments: list[str]
) -> SubmittedJob:
    """Have the cluster's head run `qatune COMMAND RUN`, with our code and that of `readers`."""
    with _client(address) as client, tempfile.TemporaryDirectory() as scratch:
        line = ["qatune", command, str(run), "--address", "auto", *arguments]
        job_id = _submit(client, line, Path(scratch), readers)
        code = list(code_bundle.reader_files(readers))
        job = SubmittedJob(address=address, id=job_id, command=command, code=code)
    run.write_json(_FILE, job.model_dump())
    return job


def run_and_wait(address: str, line: list[str], folder: Path, readers: Set[str]) -> str:
    """Have the head run `python -m LINE` in a copy of `folder`. Returns what it printed."""
    with _client(address) as client:
        job = _submit(client, line, folder, readers)
        try:
            while not client.get_job_status(job).is_terminal():
                time.sleep(1)
        except KeyboardInterrupt:
            client.stop_job(job)
            raise
        return redacted(client.get_job_logs(job) or client.get_job_info(job).message)


def _submit(client: Any, line: list[str], folder: Path, readers: Set[str]) -> str:
    # By default Ray kills a job 3 seconds after asking it to stop.
    variables = {SUBMITTED: "1", "RAY_JOB_STOP_WAIT_TIME_S": "60"} | plugins.worker_variables()
    variables[PRETEND_GPUS] = os.environ.get(PRETEND_GPUS, "")
    job, entrypoint = f"qatune-{uuid.uuid4().hex[:12]}", shlex.join(["exec", "python", "-m", *line])
    with tempfile.TemporaryDirectory() as scratch:
        code = code_bundle.copy_code(readers, Path(scratch))
        packages = [str(path) for path in code if path.is_dir()]
        sent: dict[str, Any] = {"py_modules": packages, "env_vars": variables}
        # The Jobs API takes no single file as a module, but its working folder is on the path.
        for module in filter(Path.is_file, code):
            shutil.copy(module, folder)
        if any(folder.iterdir()):
            sent["working_dir"] = str(folder)
        client.submit_job(entrypoint=entrypoint, submission_id=job, runtime_env=sent)
    return job


def forget(run: Folder) -> None:
    """Delete the run's `job.json`."""
    (run / _FILE).delete()


def _check_form(address: str) -> None:
    if "@" in address or "?" in address:
        raise InputError("--address: must hold no credentials. Put the token in RAY_AUTH_TOKEN.")
    if not is_jobs_address(address):
        raise InputError(f"--address {address}: expected the Jobs API's, such as http://HOST:8265.")


@contextmanager
def _client(address: str) -> Iterator[Any]:
    _check_form(address)
    # Ray would let RAY_ADDRESS win over the address that it is given.
    with authenticated(address), environment({"RAY_API_SERVER_ADDRESS": address}):
        from ray.job_submission import JobSubmissionClient

        try:
            with private.quiet_uploads():
                yield JobSubmissionClient(address)
        except Exception as error:  # Ray raises many kinds, with no common base
            cause = redacted(str(error)).strip().partition("\n")[0]
            raise InputError(f"{address}: the Jobs API did not comply: {cause:.300}") from error
