"""Files that launch a search on Kubernetes, Slurm, AWS or GCP, sized by the spec's resources."""

import json
import math
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, Literal

import jinja2
from pydantic import Field

from cluster import versions
from cluster.launch import machines
from cluster.ray_runtime.joining import code_folders
from cluster.run import inputs
from cluster.spec.spec import Spec
from qa_models import plugins
from qa_models.data import starts
from qa_models.errors import InputError
from qa_models.settings import Settings
from search_spaces.loading import dump
from trainables.storage import open_folder

Target = Literal["kuberay", "slurm", "aws", "gcp"]
_FILES: dict[str, dict[str, str]] = {
    "kuberay": {"rayjob.yaml": "rayjob.yaml"},
    "slurm": {"prepare.sh": "prepare.sh", "search.sbatch": "search.sbatch"},
    "aws": {"cluster.yaml": "cloud.yaml"},
    "gcp": {"cluster.yaml": "cloud.yaml"},
}
_REQUIRED = [
    *("datasets", "huggingface_hub", "jinja2", "numpy", "optuna", "pyarrow"),
    *("pandas", "plotly", "pydantic", "pyyaml"),
    *("regex", "rich", "safetensors", "torch", "typer"),
]
_CLOUD_LIBRARIES = {"aws": ["boto3"], "gcp": ["google-api-python-client", "cryptography"]}
_WORD = r"^[\w.,:+-]+$"  # these stand unquoted in #SBATCH lines
_MEMORY_GB_A_TRIAL = {False: 2, True: 12}  # without and with a GPU


class LaunchOptions(Settings):
    run: str | None = None  # where the run is stored
    nodes: int = Field(2, ge=1)  # that run trials
    trials_per_node: int | None = Field(None, ge=1)
    image: str | None = Field(None, pattern=r"^[^\n]+$")  # for Slurm, an Apptainer image
    volume_claim: str | None = Field(None, pattern=_WORD)
    account: str | None = Field(None, pattern=_WORD)
    partition: str | None = Field(None, pattern=_WORD)
    time_limit: str = Field("12:00:00", pattern=r"^(\d+-)?\d+(:\d\d){0,2}$")
    venv: str | None = None
    region: str | None = Field(None, pattern=_WORD)
    project: str | None = Field(None, pattern=_WORD)
    machine: str | None = Field(None, pattern=_WORD)


def write_launch_files(spec: Spec, target: Target, out: Path, options: LaunchOptions) -> list[str]:
    """Fill the new folder `out` with all that a launch needs. Returns the commands to run next."""
    out = out.expanduser().absolute()
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise InputError(f"{out}: exists and is not an empty folder. Choose another --out.")
    values, local = _values(spec, target, out, options), inputs.local_inputs(spec.data)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"sh": lambda text: shlex.quote(str(text)), "yaml": json.dumps}
    files = {
        name: templates.get_template(f"{template}.jinja").render(values).encode()
        for name, template in (_FILES[target] | {"Dockerfile": "Dockerfile"}).items()
    }
    copies = {name: f"./data/{copy}" for name, copy in inputs.local_starts(spec).items()}
    plain = spec.plain()
    # An entry point is known only where its package is installed, and here it is copied.
    plain |= _replaced(
        {k: plain[k] for k in ("model", "train", "search")}, copies | plugins.entry_points()
    )
    for role, (name, content) in local.items():
        files[f"data/{name.partition('#')[0]}"] = content
        plain["data"][role] = f"./data/{name}"
    files["spec.yaml"] = dump(plain).encode()
    files["requirements.txt"] = "".join(
        f"{line}\n" for line in _requirements(spec, target)
    ).encode()
    files[".dockerignore"] = b"*\n!code\n!data\n!requirements.txt\n!spec.yaml\n"

    (out / "data").mkdir(parents=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
        if content.startswith(b"#!"):
            (out / name).chmod(0o755)
    for name, copy in copies.items():
        starts.copy_start(name, out / copy)
    for package in map(Path, code_folders()):
        if package.is_dir():
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(package, out / "code" / package.name, ignore=skipped)
        else:
            shutil.copy(package, out / "code")
    return templates.get_template("next.txt.jinja").render(values).splitlines()


def _replaced(tree: Any, texts: dict[str, str]) -> Any:
    if isinstance(tree, dict):
        return {key: _replaced(value, texts) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_replaced(value, texts) for value in tree]
    return texts.get(tree, tree)


def _values(spec: Spec, target: Target, out: Path, options: LaunchOptions) -> dict[str, Any]:
    trial = spec.resources
    per_node = options.trials_per_node or (int(1 / trial.gpus + 1e-6) if trial.gpus else 4)
    gpus = math.ceil(per_node / int(1 / trial.gpus + 1e-6)) if trial.gpus else 0
    cpus = math.ceil(per_node * trial.cpus - 1e-6)
    memory = 4 + per_node * _MEMORY_GB_A_TRIAL[gpus > 0]
    run = _run(spec, target, out, options)
    if target == "gcp" and not options.project:
        raise InputError("launch-files gcp: give your project's id with --project.")
    if target == "slurm" and options.venv and options.image:
        raise InputError("launch-files slurm: give either --venv or --image.")
    inputs.refuse_local_start(spec, run)
    for earlier in spec.search.learn_from:
        if target != "slurm" and "://" not in earlier:
            raise spec.place("search.learn_from").error(
                f"search.learn_from: the nodes cannot see {earlier}. Copy it to S3, and name the "
                "copy."
            )
    is_cloud = target in _CLOUD_LIBRARIES
    settings = ("AWS_ENDPOINT_URL", "AWS_REGION")  # they say where the store is, and are no secret
    return options.model_dump() | {
        "target": target,
        "name": f"qatune-{spec.slug}"[:30].rstrip("-"),
        "folder": str(out),
        "run": run,
        "on_s3": run.startswith("s3://"),
        "s3_settings": {key: os.environ[key] for key in settings if key in os.environ},
        "cpus": cpus,
        "gpus": gpus,
        "memory_gb": memory,
        "image": options.image or (None if target == "slurm" else f"qatune-{spec.slug}:latest"),
        "venv": str(Path(options.venv or out / "venv").expanduser().absolute()),
        "machine": options.machine or (is_cloud and machines.smallest(target, cpus, gpus, memory)),
        "python": "{}.{}".format(*sys.version_info),
        "ray_version": versions.installed("ray"),
    }


def _run(spec: Spec, target: Target, out: Path, options: LaunchOptions) -> str:
    run = options.run or {"slurm": str(out / "run"), "kuberay": f"/runs/{spec.slug}"}.get(target)
    if target in _CLOUD_LIBRARIES and not (run or "").startswith("s3://"):
        raise InputError(
            f"launch-files {target}: cloud nodes share no folder. Give --run s3://BUCKET/PREFIX."
        )
    run = str(open_folder(str(run)))
    if target == "kuberay" and not run.startswith("s3://") and len(Path(run).parts) < 3:
        raise InputError(f"--run {run}: its parent is where the volume is mounted, so cannot be /.")
    return run


def _requirements(spec: Spec, target: Target) -> list[str]:
    """The versions that are installed here, so that the nodes match this machine."""
    found = {name: versions.installed(name) for name in _REQUIRED + spec.extra_packages()}
    found["ray[default,tune]"] = versions.installed("ray")
    pins = [f"{name}=={v.partition('+')[0]}" if v else name for name, v in found.items()]
    return sorted(pins) + _CLOUD_LIBRARIES.get(target, [])
