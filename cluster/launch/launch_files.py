"""Files that launch a search on Kubernetes, Slurm, AWS or GCP, sized by the spec's resources."""

import json
import math
import re
import shlex
import sys
import uuid
from pathlib import Path
from typing import Any, Literal

import jinja2
from pydantic import Field

from cluster import versions
from cluster.launch import image, machines
from cluster.launch.bundle import write_bundle, write_code, write_manifest
from cluster.ray_runtime import private
from cluster.run import inputs
from cluster.run.time_budget import seconds_of
from cluster.spec.spec import Spec
from qa_models.errors import InputError
from qa_models.settings import Settings
from trainables.storage import open_folder

Target = Literal["kuberay", "slurm", "aws", "gcp"]
# Each file's template, by target.
_FILES: dict[str, dict[str, str]] = {
    "kuberay": {"rayjob.yaml": "rayjob.yaml", "setup.sh": "setup-kuberay.sh", "job.sh": "job.sh"},
    "slurm": {"prepare.sh": "prepare.sh", "search.sbatch": "search.sbatch"},
    "aws": {"cluster.yaml": "cloud.yaml", "setup.sh": "setup-aws.sh", "stack.yaml": "stack.yaml"},
    "gcp": {"cluster.yaml": "cloud.yaml", "setup.sh": "setup-gcp.sh"},
}
_IMAGE_FILES = {"Dockerfile": "Dockerfile", ".dockerignore": "dockerignore"}
_DEFAULT_REGIONS = {"aws": "us-west-2", "gcp": "us-central1"}
_SAFE_WORD = r"^[\w.,:+-]+$"  # these stand unquoted in #SBATCH lines
_MEMORY_GB_PER_TRIAL = {False: 2, True: 12}  # without and with a GPU
_ASSUMED_TRIALS_PER_GPU = 4
MAX_NODES, MAX_TRIALS_PER_NODE = 10_000, 1024


class LaunchOptions(Settings):
    run: str | None = None  # where the run is stored
    nodes: int = Field(2, ge=1, le=MAX_NODES)  # that run trials
    trials_per_node: int | None = Field(None, ge=1, le=MAX_TRIALS_PER_NODE)
    image: str | None = Field(None, pattern=r"^[^\n]+$")  # for Slurm, an Apptainer image
    volume_claim: str | None = Field(None, pattern=_SAFE_WORD)
    account: str | None = Field(None, pattern=_SAFE_WORD)
    partition: str | None = Field(None, pattern=_SAFE_WORD)
    time_limit: str = Field("12:00:00", pattern=r"^(\d+-)?\d+(:\d\d){0,2}$")
    venv: str | None = None
    region: str | None = Field(None, pattern=_SAFE_WORD)
    project: str | None = Field(None, pattern=_SAFE_WORD)
    machine: str | None = Field(None, pattern=_SAFE_WORD)
    zone: str | None = Field(None, pattern=_SAFE_WORD)
    spot: bool = False
    data_in_image: bool = False
    time: str | float | None = None  # of a `fit`, which is then launched in place of a search


def write_launch_files(
    spec: Spec, target: Target, out: Path, draft: Path, options: LaunchOptions
) -> list[str]:
    """Fill the empty folder `draft`, which will become `out`, with all that a launch needs.

    Returns the commands to run next.
    """
    _check_options(spec, target, options)
    requirements = image.requirements(spec, target)
    values = _template_values(spec, target, out, options) | _region_and_image(
        spec, target, options, requirements
    )
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"sh": lambda text: shlex.quote(str(text)), "yaml": json.dumps}
    write_bundle(spec, draft)
    write_code(spec, draft)
    write_manifest(draft)
    (draft / "requirements.txt").write_text(
        "".join(f"{n}\n" for n in requirements), encoding="utf-8"
    )
    for name, template in (_FILES[target] | _IMAGE_FILES).items():
        text = templates.get_template(f"{template}.jinja").render(values)
        (draft / name).write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            (draft / name).chmod(0o755)
    return templates.get_template("next.txt.jinja").render(values).splitlines()


def _check_options(spec: Spec, target: Target, options: LaunchOptions) -> None:
    if target == "gcp" and not options.project:
        raise InputError("launch-files gcp: give your project's id with --project.")
    if target == "slurm" and options.venv and options.image:
        raise InputError("launch-files slurm: give either --venv or --image.")
    if target not in _DEFAULT_REGIONS and (options.spot or options.zone):
        raise InputError(f"launch-files {target}: --spot and --zone are for aws and gcp.")
    if options.zone and options.region and not options.zone.startswith(options.region):
        raise InputError(f"--zone {options.zone} is not in --region {options.region}.")
    for earlier in spec.search.learn_from:
        if target != "slurm" and "://" not in earlier:
            raise spec.place("search.learn_from").error(
                f"search.learn_from: the nodes cannot see {earlier}. Copy it to S3, and name the "
                "copy."
            )


def _template_values(
    spec: Spec, target: Target, out: Path, options: LaunchOptions
) -> dict[str, Any]:
    trial = spec.resources.slot
    trials_per_gpu = max(1, int(1 / trial.gpus + 1e-6)) if trial.gpus else 4
    if spec.resources.measures_gpus:  # only sizes the CPUs; the packing is measured on the node
        trials_per_gpu = _ASSUMED_TRIALS_PER_GPU
    per_node = options.trials_per_node or trials_per_gpu
    gpus = math.ceil(per_node / trials_per_gpu) * math.ceil(trial.gpus)
    cpus = math.ceil(per_node * trial.cpus - 1e-6)
    memory = 4 + per_node * trial.processes * _MEMORY_GB_PER_TRIAL[gpus > 0]
    run = _run_location(spec, target, out, options)
    inputs.refuse_local_start(spec, run)
    is_cloud, on_s3 = target in _DEFAULT_REGIONS, run.startswith("s3://")
    return options.model_dump() | {
        "target": target,
        "command": "fit" if options.time else "search",
        "time_flag": f" --time {math.ceil(seconds_of(options.time))}" if options.time else "",
        "name": _name(spec),
        "folder": str(out),
        "run": run,
        "staged": f"{run}-files",  # where a RayJob finds the spec and its data
        "on_s3": on_s3,
        "bucket": run.split("/")[2] if on_s3 else "",
        "s3_settings": _s3_settings() if on_s3 else {},
        "volume_claim": options.volume_claim or "qatune-runs",
        "cpus": cpus,
        "gpus": gpus,
        "memory_gb": memory,
        "venv": str(Path(options.venv or out / "venv").expanduser().absolute()),
        "machine": options.machine or (is_cloud and machines.smallest(target, cpus, gpus, memory)),
        "python": "{}.{}".format(*sys.version_info),
        "packages": versions.PACKAGES,
        "ray_version": versions.installed("ray"),
        "ships_token": private.ray_up_ships_the_token(),
    }


def _name(spec: Spec) -> str:
    return f"qatune-{spec.slug}"[:30].rstrip("-")


def _s3_settings() -> dict[str, str]:
    """Where the store is. The endpoint is set for S3 alone, or the autoscaler would use it too."""
    from trainables.storage.s3 import endpoint_and_region  # boto3 is slow to import

    endpoint, region = endpoint_and_region()
    if "@" in (endpoint or ""):
        raise InputError("the store's endpoint holds credentials, which no launch file may.")
    found = {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_REGION": region}
    return {name: value for name, value in found.items() if value}


def _region_and_image(
    spec: Spec, target: Target, options: LaunchOptions, requirements: list[str]
) -> dict[str, Any]:
    """The region, and the image with its registry. `setup.sh` fills in each `__NAME__`."""
    if target == "slurm":
        return {}
    of_zone = re.sub(r"-?[a-z]$", "", options.zone or "")
    region = options.region or of_zone or _DEFAULT_REGIONS.get(target)
    registry = {
        "kuberay": "__REGISTRY__",
        "aws": f"__ACCOUNT__.dkr.ecr.{region}.amazonaws.com",
        "gcp": f"{region}-docker.pkg.dev/{options.project}/qatune",
    }[target]
    own = uuid.uuid4().hex if options.data_in_image else f"{target} {bool(spec.resources.gpus)}"
    found = image.resolve_name(
        options.image, _name(spec), registry, [*requirements, own], spec.readers
    )
    ecr = re.fullmatch(r"\w+\.dkr\.ecr\.([\w-]+)\.amazonaws\.com", found.registry)
    return {
        "region": region,
        "image": found,
        "ecr_region": ecr and ecr[1],
        "on_google": found.registry.endswith(("-docker.pkg.dev", "gcr.io")),
    }


def _run_location(spec: Spec, target: Target, out: Path, options: LaunchOptions) -> str:
    run = options.run or {"slurm": str(out / "run"), "kuberay": f"/runs/{spec.slug}"}.get(target)
    if target in _DEFAULT_REGIONS and not (run or "").startswith("s3://"):
        raise InputError(
            f"launch-files {target}: cloud nodes share no folder. Give --run s3://BUCKET/PREFIX."
        )
    run = str(open_folder(str(run)))
    if target == "kuberay" and not run.startswith("s3://") and len(Path(run).parts) < 3:
        raise InputError(f"--run {run}: its parent is where the volume is mounted, so cannot be /.")
    return run
