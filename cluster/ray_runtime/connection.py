"""Joining a running Ray cluster: with its token, and with this qatune's code for its nodes."""

import logging
import os
import socket
import tempfile
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cluster.logs import get_logger, log_level
from cluster.ray_runtime import code_bundle, private
from cluster.ray_runtime.local_ray import avoiding_module_shadowing, forget_token
from qa_models.errors import InputError
from qa_models.readers import plugins
from trainables.system.environment import environment
from trainables.system.secrets import ray_token, redacted

logger = get_logger(__name__)

SUBMITTED = "QATUNE_SUBMITTED"
# Set to 1, it lets trials train on the CPUs of nodes that declare a GPU to Ray and have none.
PRETEND_GPUS = "QATUNE_PRETEND_GPUS"
_CONNECT_SECONDS = 5


def is_jobs_address(address: str | None) -> bool:
    return address is not None and address.startswith(("http://", "https://"))


def is_submitted() -> bool:
    """Whether this process is a job that `submit` sent."""
    return SUBMITTED in os.environ


@contextmanager
def authenticated(address: str) -> Iterator[None]:
    """Token authentication is on, unless the user has set RAY_AUTH_MODE to something else."""
    if "@" in address or "?" in address:
        raise InputError("--address: must hold no credentials. Put the token in RAY_AUTH_TOKEN.")
    mode = os.environ.get("RAY_AUTH_MODE", "token")
    if mode == "token" and not ray_token():
        raise InputError(
            f"{address}: there is no token for this cluster. Put it in RAY_AUTH_TOKEN, in the "
            "file that RAY_AUTH_TOKEN_PATH names, or in ~/.ray/auth_token."
        )
    with environment({"RAY_AUTH_MODE": mode, "RAY_USAGE_STATS_ENABLED": "0"}):
        forget_token()
        yield


@contextmanager
def joined_ray(address: str, readers: Set[str]) -> Iterator[None]:
    """`address` is `auto`, or the head's HOST:PORT. This machine must be one of the nodes."""
    with authenticated(address), tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        if address != "auto":
            _check_reachable(address)
        import ray

        # A submitted job's code came with the job, and its workers inherit it.
        code = [] if is_submitted() else code_bundle.copy_code(readers, Path(scratch))
        sent = {"py_modules": list(map(str, code)), "env_vars": plugins.worker_variables()}
        private.keep_working_folder_local()
        stack.enter_context(log_level("ray", logging.ERROR))  # ray.init would set it for good
        logger.debug("Joining the Ray cluster at %s.", address)
        try:
            try:
                with avoiding_module_shadowing(), private.without_sigterm_handlers():
                    ray.init(
                        address=address,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        runtime_env=None if is_submitted() else sent,
                    )
            except Exception as error:  # Ray raises many kinds, with no common base
                raise InputError(
                    f"{address}: could not be joined ({redacted(str(error)).strip():.600}). "
                    "From a machine outside the cluster, use `qatune submit`."
                ) from error
            yield
        finally:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail fast on an unreachable address, which Ray itself would retry for minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535 or "://" in address:
        raise InputError(
            f"--address {address}: expected auto or the head's HOST:PORT. "
            "`qatune submit` takes the Jobs API's http://HOST:8265."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise InputError(f"{address}: no Ray cluster answers there ({error}).") from None
