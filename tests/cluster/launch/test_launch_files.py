import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import jsonschema
import pytest
import yaml

import qatune
from cluster import versions
from tests.support.commands import TINY, invoke

GPU = TINY | {"name": "My 'odd' $name", "resources": {"cpus": 2, "gpus": 0.5}}
ODD = "runs/it's $(here): a run"


def closed(schema):
    """Kubernetes drops keys that it does not know. Here they are mistakes."""
    if isinstance(schema, dict):
        strict = (
            {"additionalProperties": False} if isinstance(schema.get("properties"), dict) else {}
        )
        return strict | {key: closed(value) for key, value in schema.items()}
    return schema


@pytest.mark.parametrize("run", [f"/{ODD}", f"s3://bucket/{ODD}"])
def test_the_rayjob_fits_kuberays_schema(public_data, tmp_path, run):
    qatune.launch_files("kuberay", GPU, tmp_path, run=run, nodes=3, trials_per_node=4)
    job = yaml.safe_load((tmp_path / "rayjob.yaml").read_text())
    with gzip.open(public_data / "kuberay/rayjob-v1.schema.json.gz") as schema:
        jsonschema.validate(job, closed(json.load(schema)))
    cluster = job["spec"]["rayClusterSpec"]
    (workers,) = cluster["workerGroupSpecs"]
    limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert (workers["maxReplicas"], limits["cpu"], limits["nvidia.com/gpu"]) == (3, "8", "2")
    assert cluster["authOptions"] == {"mode": "token"}
    assert (cluster["enableInTreeAutoscaling"], workers["minReplicas"]) == (True, 0)
    assert shlex.split(job["spec"]["entrypoint"])[-2:] == [run, f"{run}-files"]


@pytest.mark.parametrize(("cloud", "machine"), [("aws", "g6.2xlarge"), ("gcp", "g2-standard-8")])
def test_the_cloud_files_fit_rays_schema(tmp_path, cloud, machine):
    from ray.autoscaler._private.util import validate_config

    qatune.launch_files(cloud, GPU, tmp_path, run="s3://bucket/run", project="mine")
    config = yaml.safe_load((tmp_path / "cluster.yaml").read_text())
    validate_config(config | {"cluster_synced_files": []})
    workers = config["available_node_types"]["trials"]
    assert workers["resources"] == {"CPU": 4, "GPU": 1}
    assert machine in workers["node_config"].values()
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
@pytest.mark.parametrize("options", [{"image": "my image.sif"}, {"venv": "/opt/it's a venv"}])
def test_the_slurm_scripts_pass_shellcheck(tmp_path, options):
    qatune.launch_files("slurm", GPU, tmp_path / "a folder", account="lab", **options)
    scripts = [tmp_path / "a folder" / name for name in ("prepare.sh", "search.sbatch")]
    found = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert found.stdout == ""
    assert {"#SBATCH --account=lab", "#SBATCH --gres=gpu:1"} <= {
        *scripts[1].read_text().split("\n")
    }


@pytest.mark.parametrize("is_old", [False, True])
def test_an_image_with_other_libraries_is_refused(tmp_path, is_old):
    """The stand-in for `apptainer exec OPTIONS IMAGE python` runs this Python's pip."""
    qatune.launch_files("slurm", TINY, tmp_path / "out", image="old.sif")
    apptainer = tmp_path / "apptainer"
    skip = 'while [ "$1" != python ]; do shift; done; shift'
    apptainer.write_text(f'#!/bin/sh\n{skip}\n[ "$2" != pip ] || exec {sys.executable} "$@"\n')
    apptainer.chmod(0o755)
    if is_old:
        pins = tmp_path / "out" / "requirements.txt"
        pins.write_text(re.sub("optuna==.*", "optuna==99", pins.read_text()))
    variables = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(tmp_path / "out" / "prepare.sh", env=variables, capture_output=True)
    assert (done.returncode, b"build it again" in done.stderr) == (2 * is_old, is_old), done.stderr


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
@pytest.mark.parametrize("target", ["kuberay", "aws", "gcp"])
@pytest.mark.parametrize("image", [None, "example.org/it's mine"])
def test_the_other_scripts_pass_shellcheck(tmp_path, target, image):
    options = {"run": f"s3://bucket/{ODD}", "project": "mine", "image": image}
    qatune.launch_files(target, GPU, tmp_path, **options)
    line = ["shellcheck", "--exclude=SC2016", *tmp_path.glob("*.sh")]  # a quoted $ is meant so
    assert subprocess.run(line, capture_output=True, text=True).stdout == ""


@pytest.mark.parametrize(
    ("installed", "gpus", "pin"),
    [
        ("2.13.0+cu126", 1, "2.13.0+cu126"),
        ("2.13.0+cpu", 0, "2.13.0+cpu"),
        ("2.13.0+cpu", 1, "2.13.0"),
        ("2.13.0", 1, "2.13.0"),
    ],
)
def test_the_nodes_get_the_users_build_of_torch(tmp_path, monkeypatch, installed, gpus, pin):
    real = versions.installed
    monkeypatch.setattr(versions, "installed", lambda n: installed if n == "torch" else real(n))
    qatune.launch_files("slurm", TINY, tmp_path, [f"resources.gpus={gpus}"])
    lines = (tmp_path / "requirements.txt").read_text().splitlines()
    assert f"torch=={pin}" in lines
    assert lines[0].endswith(f"/{pin.partition('+')[2]}/torch/") == ("+" in pin)


@pytest.mark.parametrize("target", ["kuberay", "slurm", "aws", "gcp"])
def test_every_target_says_where_the_store_is(tmp_path, monkeypatch, target):
    for name in ("AWS_ENDPOINT_URL", "AWS_REGION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:9000")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-north-1")
    qatune.launch_files(target, GPU, tmp_path, run="s3://bucket/run", project="mine")
    name = {"kuberay": "rayjob.yaml", "slurm": "search.sbatch"}.get(target, "cluster.yaml")
    assert "http://127.0.0.1:9000" in (tmp_path / name).read_text()
    assert "eu-north-1" in (tmp_path / name).read_text()


def test_data_goes_into_the_image_on_request(tmp_path):
    invoke("launch-files", "kuberay", "demo", "--out", tmp_path, "--data-in-image")
    assert {"!data", "!spec.yaml"} <= {*(tmp_path / ".dockerignore").read_text().splitlines()}
    job = yaml.safe_load((tmp_path / "rayjob.yaml").read_text())
    assert shlex.split(job["spec"]["entrypoint"])[-1] == "/runs/demo"


def test_the_folder_stands_alone_and_holds_no_secret(inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "b7f3a1c9d5e2")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "e4d8c2a6f0b1")
    train = shutil.copy(inputs / "edges.jsonl", tmp_path)
    changes = ["--set", f"data.train={train}", "--set", "data.validation=synthetic:v:9"]
    invoke("launch-files", "kuberay", "demo", "--out", tmp_path / "files", *changes)
    (tmp_path / "edges.jsonl").unlink()
    moved = (tmp_path / "files").rename(tmp_path / "moved")
    assert len(qatune.check(moved / "spec.yaml").data.train) == 3
    everything = b"".join(path.read_bytes() for path in moved.rglob("*") if path.is_file())
    assert b"b7f3a1c9d5e2" not in everything and b"e4d8c2a6f0b1" not in everything
    assert b"torch==2." in (moved / "requirements.txt").read_bytes()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("slrum", {}, "Did you mean slurm"),
        ("slurm", {"account": "a\nrm x"}, "--account cannot be"),
        ("slurm", {"nodes": 0}, "--nodes cannot be 0"),
        ("slurm", {"spot": True}, "are for aws and gcp"),
        ("aws", {"region": "eu-west-1", "zone": "us-east-1a"}, "is not in --region"),
        ("aws", {}, "Give --run s3://"),
        ("gcp", {"run": "s3://b/r"}, "--project"),
        ("aws", {"run": "s3://b/r", "trials_per_node": 99}, "no usual machine"),
    ],
)
def test_bad_options_write_nothing(tmp_path, target, options, message):
    with pytest.raises(qatune.InputError, match=message):
        qatune.launch_files(target, GPU, tmp_path / "files", **options)
    assert not (tmp_path / "files").exists()
