"""Starting Ray on this machine alone: on loopback, with a token, and with no outside look-up."""

import atexit
import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from functools import cache
from pathlib import Path

from cluster.errors import SearchFailed
from cluster.logs import get_logger, log_level
from cluster.ray_runtime import private
from cluster.ray_runtime.reaper import reaping
from cluster.versions import PACKAGES
from qa_models.readers import plugins
from trainables.system.environment import environment

logger = get_logger(__name__)


@contextmanager
def local_ray(cpus: int | None = None, gpus: int | None = None) -> Iterator[None]:
    """Run the block on a private Ray, or on the one that the caller has already started.

    Left to count the CPUs and GPUs itself, Ray would overlook `taskset` and Slurm.
    """
    home = _private_home()
    quiet = {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Otherwise Ray finds its own address by a route look-up to a public resolver.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        # By default workers run at niceness 15, and any other busy process starves them.
        "RAY_worker_niceness": "0",
        # Workers started ahead would lack the runtime environment below, and never be used.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
    }
    if ray_is_running():
        yield
        return
    with environment(quiet):
        import ray

        forget_token()
        workers = {"env_vars": {"HOME": str(Path.home())} | plugins.worker_variables()}
        scratch = tempfile.mkdtemp(prefix="ray-", dir=_socket_folder())
        logger.debug("Starting a private Ray %s in %s.", ray.__version__, scratch)
        # ray.init would leave its logging_level set for good.
        with reaping(scratch, home), log_level("ray", logging.ERROR):
            try:
                with environment({"HOME": str(home)}), avoiding_module_shadowing(), _explained():
                    private.init_in(
                        scratch,
                        address="local",
                        num_cpus=cpus,
                        num_gpus=gpus,
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        object_store_memory=100 * 2**20,  # only small reports pass through it
                        runtime_env=workers,
                    )
                logger.debug("Ray has started.")
                yield
            finally:
                ray.shutdown()
                shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises plain ones
        cause = str(error).strip().partition(". ")[0]
        raise SearchFailed(
            f"Ray did not start on this machine ({cause:.300}). It gives up after 30 seconds, so "
            "if the machine was busy, give the command again."
        ) from error


def avoiding_module_shadowing() -> AbstractContextManager[None]:
    """For `ray.init`, leave a working folder that has a module named like one of our packages.

    Ray puts the folder that it is started in first on its workers' path. A `cluster.py` of the
    user's would be imported there in place of our package, though it does this process no harm.
    """
    is_checkout = all(Path(name, "__init__.py").is_file() for name in PACKAGES)
    collides = any(Path(name).is_dir() or Path(f"{name}.py").is_file() for name in PACKAGES)
    return chdir(_private_home()) if collides and not is_checkout else nullcontext()


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def forget_token() -> None:
    """Clear Ray's cached token, which may be another cluster's: Ray keeps the first it reads."""
    if "ray" in sys.modules and not ray_is_running():
        private.reset_token_cache()


def _socket_folder() -> str:
    """Ray puts sockets under this, and their paths may be about 100 bytes long at most."""
    folder = tempfile.gettempdir()
    return folder if len(os.fsencode(folder)) <= 24 else "/tmp"


@cache
def _private_home() -> Path:
    """A temporary HOME for Ray. It lasts for the process, as clients may outlive `ray.shutdown`."""
    home = Path(tempfile.mkdtemp(prefix="qatune-home-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    # Ray asks cloud metadata addresses which cloud it is on, unless this file exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    (home / "token").touch(0o600)
    (home / "token").write_text(secrets.token_hex(32))
    return home
