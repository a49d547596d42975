"""Each target's `setup.sh`, run as printed.

`aws` is Amazon's own program, pointed at moto. `docker`, `kubectl` and `gcloud` only note how they
were called and what they were given. Of their output, the scripts read just the zones, which
`gcloud ... --format='value(zone)'` prints one to a line (`gcloud topic formats`).
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import qatune
from tests.support.commands import TINY
from trainables.storage import open_folder

pytestmark = pytest.mark.slow
TOKEN = "hf_a-token-of-the-user"
NOTING = """#!/bin/sh
echo "$(basename "$0") $*" >>"$HOME/calls"
case "$*" in
  *machine-types*) printf 'europe-west1-b\\neurope-west1-c\\n' ;;
  *describe*) exit 1 ;;
  *stdin* | *" -" | *=-) cat >>"$HOME/given" ;;
esac
"""


class Machine:
    """The user's, with a token for Hugging Face and data of their own."""

    def __init__(self, home, inputs):
        self.home, self.files = home, home / "my files"
        self.spec = TINY | {"resources": {"gpus": 0.5}}
        self.spec["data"] = {"train": str(inputs / "edges.jsonl"), "validation": "synthetic:v:9"}
        (home / "bin").mkdir()
        for name in ("docker", "kubectl", "gcloud"):
            self.install(name, NOTING)
        self.install("python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')

    def install(self, name, script):
        (self.home / "bin" / name).write_text(script)
        (self.home / "bin" / name).chmod(0o755)

    def set_up(self, target, **options):
        commands = qatune.launch_files(target, self.spec, self.files, **options)
        assert commands[1] == "./setup.sh"
        self.run("\n".join(commands[:2]))
        everything = b"".join(p.read_bytes() for p in self.files.rglob("*") if p.is_file())
        for secret in (TOKEN, os.environ["AWS_SECRET_ACCESS_KEY"]):
            assert secret.encode() not in everything
        (config,) = (p for p in self.files.iterdir() if p.name in ("cluster.yaml", "rayjob.yaml"))
        assert "__" not in config.read_text()
        return yaml.safe_load(config.read_text())

    def run(self, script):
        path = f"{self.home / 'bin'}{os.pathsep}{os.environ['PATH']}"
        own = {"PATH": path, "HF_TOKEN": TOKEN, "REGISTRY": "example.org/team/"}
        done = subprocess.run(
            ["bash", "-ec", script], env=os.environ | own, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    def noted(self, name):
        return (self.home / name).read_text().splitlines()


@pytest.fixture
def machine(s3, inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    machine = Machine(tmp_path, inputs)
    machine.install("sleep", "#!/bin/sh\n")
    return machine


@pytest.mark.skipif(not shutil.which("aws"), reason="awscli is not installed")
def test_aws_from_setup_to_a_spot_worker(machine):
    import boto3
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
    from ray.autoscaler._private.commands import _bootstrap_config

    mock = os.environ["AWS_ENDPOINT_URL"]
    machine.install("aws", f'#!/bin/sh\nexec {shutil.which("aws")} --endpoint-url {mock} "$@"\n')
    written = machine.set_up("aws", run="s3://runs/a", region="eu-west-1", spot=True)
    image = written["docker"]["image"]
    ecr = boto3.client("ecr", "eu-west-1").describe_repositories()["repositories"]
    assert [each["repositoryUri"] for each in ecr] == [image.partition(":")[0]]
    assert f"docker push {image}" in machine.noted("calls")

    config = _bootstrap_config(written, no_config_cache=True)  # as `ray up` does
    worker = config["available_node_types"]["trials"]["node_config"]
    AWSNodeProvider(config["provider"], config["cluster_name"]).create_node(worker, {}, 1)
    (started,) = boto3.resource("ec2", "eu-west-1").instances.all()
    assert (started.instance_type, started.instance_lifecycle) == ("g6.2xlarge", "spot")

    iam = boto3.resource("iam", "eu-west-1")
    (role,) = iam.InstanceProfile(started.iam_instance_profile["Arn"].partition("/")[2]).roles
    assert "arn:aws:s3:::runs/*" in json.dumps(role.Policy("qatune").policy_document)
    head = config["available_node_types"]["head"]["node_config"]["IamInstanceProfile"]["Name"]
    rights = iam.InstanceProfile(head).roles[0].Policy("qatune").policy_document
    assert re.search(rf"iam:PassRole\W+Resource\W+arn:aws:iam::\*:role/{role.name}", str(rights))

    machine.run("\n".join(config["initialization_commands"]))  # as each node does
    login, _, removal = machine.noted("calls")[-3:]
    assert login.endswith(f"--password-stdin {image.partition('/')[0]}")
    assert removal == "docker rm --force qatune"  # the stub has no container of this image
    # Its role gives it S3, and keys in the environment would hide that role from the autoscaler.
    assert [*filter(None, machine.noted("qatune.env"))] == ["# qatune", f"HF_TOKEN={TOKEN}"]
    assert not any("AWS_ENDPOINT_URL=" in option for option in config["docker"]["run_options"])


def test_gcp_gets_a_zone_an_account_and_the_keys(machine):
    options = {"run": "s3://runs/a", "project": "mine", "region": "europe-west1", "spot": True}
    config = machine.set_up("gcp", **options)
    assert config["provider"]["availability_zone"] == "europe-west1-b"
    assert config["docker"]["image"].startswith("europe-west1-docker.pkg.dev/mine/qatune/")
    assert {f"HF_TOKEN={TOKEN}", "AWS_ACCESS_KEY_ID=testing"} <= {*machine.noted("given")}
    worker = config["available_node_types"]["trials"]["node_config"]
    member = f"--member=serviceAccount:{worker['serviceAccounts'][0]['email']}"
    assert sum(member in call for call in machine.noted("calls")) == 2  # the image, the secret
    assert_fits_googles_api(worker, "Instance")


def assert_fits_googles_api(body, name):
    """Ray sends `node_config` to Compute Engine, whose description comes with Google's client."""
    import googleapiclient

    documents = Path(googleapiclient.__file__).parent / "discovery_cache/documents"
    schemas = json.loads((documents / "compute.v1.json").read_text())["schemas"]

    def check(value, schema):
        schema = schemas.get(schema.get("$ref"), schema)
        assert value in schema.get("enum", [value])
        assert isinstance(value, list) == (schema["type"] == "array")
        if isinstance(value, list):
            for each in value:
                check(each, schema["items"])
        elif isinstance(value, dict):
            for key, each in value.items():
                check(each, schema["properties"][key])

    check(body, schemas[name])


@pytest.mark.parametrize("run", ["s3://runs/it's mine", "/it's a volume/mine"])
def test_kuberay_gets_its_data_beside_the_run_and_not_in_the_image(machine, run):
    job = machine.set_up("kuberay", run=run)
    (head,) = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert head["image"].startswith("example.org/team/qatune-tiny:")
    assert f"docker push {head['image']}" in machine.noted("calls")
    if run.startswith("s3"):
        assert "AWS_ACCESS_KEY_ID=testing" in machine.noted("given")
        assert open_folder(f"{run}-files/data").names() == ["train-edges.jsonl"]
    else:
        assert any(call.endswith("-C /runs/mine-files") for call in machine.noted("calls"))
    assert not {"!data", "!spec.yaml", "!code"} & {*machine.noted("my files/.dockerignore")}
