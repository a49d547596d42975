"""Preflight and the Jobs API, on a cluster of real Ray nodes."""

import json
import os
import re
import shutil

import pytest
import torch
import yaml

import qatune
from cluster.launch.staging import stage
from qa_models.data.examples import synthetic
from qa_models.data.schema import layouts
from tests.support.commands import invoke, invoke_json, spec_file, tiny, wait_for
from tests.support.commands import qatune as run_command
from tests.support.consistency import assert_complete, assert_nothing_lost
from tests.support.paths import ROOT
from tests.support.ray_cluster import free_port, ray_cluster
from trainables.storage import open_folder

pytestmark = pytest.mark.slow
SPEC = tiny(train={"lr": {"log": [1e-3, 1e-2]}}, search={"trials": 3})


@pytest.fixture(scope="module")
def cluster(s3):
    with ray_cluster(jobs_api=True) as cluster, pytest.MonkeyPatch.context() as patch:
        for name, value in cluster.variables.items():
            patch.setenv(name, value)
        cluster.add_node(cpus=2, gpus=1)
        yield cluster


def refusal(cluster, tmp_path, out=None, **sections):
    with pytest.raises((qatune.InputError, qatune.SpecError)) as error:
        qatune.search(SPEC | sections, out or tmp_path / "run", address=cluster.address)
    assert not (tmp_path / "run/run.json").exists()
    return str(error.value)


def test_a_trial_that_no_node_holds_is_refused(cluster, tmp_path):
    message = refusal(cluster, tmp_path, resources={"cpus": 3})
    assert "no node holds a trial of 3 CPU" in message
    assert "2 CPU, 1 GPU" in message


@pytest.mark.parametrize("fault", ["version", "storage", "cache"])
def test_a_bad_node_is_named(cluster, s3, tmp_path, fault):
    (tmp_path / "torch-1.9.0.dist-info").mkdir()
    (tmp_path / "torch-1.9.0.dist-info/METADATA").write_text("Name: torch\nVersion: 1.9.0\n")
    variables, message = {
        "version": ({"PYTHONPATH": str(tmp_path)}, "has torch 1.9.0, and the driver has 2."),
        "storage": ({"AWS_ENDPOINT_URL": f"{os.environ['AWS_ENDPOINT_URL']}/other"}, "the run"),
        "cache": ({"QATUNE_CACHE": "/dev/null/cache"}, "cannot write the data to its cache"),
    }[fault]
    node = cluster.add_node(**variables)
    try:
        found = refusal(cluster, tmp_path, f"{s3}/refused")
    finally:
        cluster.remove_node(node)
    assert f"({node})" in found
    assert message in found


def test_a_wrong_address_or_token_is_refused(cluster, tmp_path, monkeypatch):
    with pytest.raises(qatune.InputError, match="no Ray cluster answers"):
        qatune.search(SPEC, tmp_path / "run", address=f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / "token"))
    with pytest.raises(qatune.InputError, match="there is no token"):
        qatune.submit(SPEC, tmp_path / "run", address=cluster.jobs_address)
    (tmp_path / "token").write_text("not-the-token")
    with pytest.raises(qatune.InputError, match=r"(?i)token|403"):
        qatune.submit(SPEC, tmp_path / "run", address=cluster.jobs_address)
    assert not (tmp_path / "run").exists()


def test_a_node_whose_gpu_does_not_work_is_refused(cluster, tmp_path):
    """It only declares one. The CPU's build of torch, or no driver, is what preflight finds."""
    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    message = refusal(cluster, tmp_path, resources={"gpus": 1})
    assert re.search(r"^node .*\(127.0.0.2\) has .*no GPU.*(Install|Check)", message)


def test_the_jobs_api_passes_on_a_refusal(cluster):
    with pytest.raises(qatune.InputError, match="no node holds a trial of 3 CPU"):
        qatune.check(SPEC, ["resources.cpus=3"], address=cluster.jobs_address)


def test_smoke_runs_the_largest_config_on_a_node(cluster, inputs):
    """Through the Jobs API, whose job then joins the cluster as `--address auto` does."""
    model = {"name": "qanet", "hidden_size": {"choice": [8, 12]}, "heads": {"choice": [2, 3, 8]}}
    data = {"train": str(inputs / "edges.jsonl"), "validation": "synthetic:v:9"}
    spec = SPEC | {"model": model, "data": data}
    smoke = qatune.check(spec, address=cluster.jobs_address, smoke=True).smoke
    (tried,) = smoke.tries
    assert (tried["config"]["model.hidden_size"], tried["config"]["model.heads"]) == (12, 3)
    assert tried["node"].endswith("2 CPU, 1 GPU")
    assert tried["peak_memory_mb"] > 100
    assert (smoke.slots, smoke.search_seconds > 0) == (2, True)


def test_submit_follow_stop_resume(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("QATUNE_PRETEND_GPUS", "1")
    rows = [json.dumps(layouts.to_row(q)) for q in synthetic.read("synthetic:mine:300")]
    (tmp_path / "mine.jsonl").write_text("\n".join(rows))
    spec = SPEC | {"data": {"train": "mine.jsonl"}, "resources": {"gpus": 0.5}}
    run, many = tmp_path / "a run", ["search.trials=500"]
    qatune.submit(spec_file(tmp_path, spec), run, many, address=cluster.jobs_address)
    (tmp_path / "mine.jsonl").unlink()
    assert qatune.status(run).state == "pending"
    assert qatune.load_run(run).rows() == []

    def two_share_the_gpu():
        status = qatune.status(run)
        assert status.active, status.message
        return status.leader and status.trials.get("running") == 2

    wait_for(two_share_the_gpu)
    with pytest.raises(qatune.InputError, match="still running"):
        qatune.resume(run)
    invoke("stop", run)
    status, before = invoke_json("status", run), qatune.load_run(run)
    assert (status["state"], status["job"]["state"]) == ("interrupted", "stopped")
    assert "torch sees no GPU" in qatune.logs(run)

    count = len(before.trials) + 1
    assert "Submitted" in invoke("resume", run, "--trials", count).stdout
    assert invoke_json("status", run, "--follow")["state"] == "finished"
    assert_nothing_lost(before, qatune.load_run(run))
    assert_complete(qatune.load_run(run), count)
    stored = b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())
    assert cluster.token.encode() not in stored + qatune.logs(run).encode()


def test_a_submitted_fit_takes_the_users_reader_and_model_along(cluster, s3, tmp_path):
    """Its longest training is short, so it ends long before its time."""
    shutil.copytree(ROOT / "examples", mine := tmp_path / "mine")
    single = ["--set=model.layers=1", "--set=model.gated=true", "--set=train.steps=9"]
    run_command(
        "train", "conv_reader.yaml", *single, "--set=train.lr=0.01", "--out=start", cwd=mine
    )
    run = f"{s3}/own"
    single += ["--set=train.init_from=start", "--set=search.trials=1", "--set=retrain.epochs=0.5"]
    single += ["--time=30m", f"--out={run}"]
    run_command("submit", "conv_reader.yaml", *single, "--address", cluster.jobs_address, cwd=mine)
    shutil.rmtree(mine)
    assert invoke_json("status", run, "--follow")["state"] == "finished", qatune.logs(run)
    assert qatune.load_run(run).winner.config["train.init_from"] == str(mine / "start")
    assert qatune.load_run(run).record.info.spec["train"]["examples"] > 0
    assert open_folder(run).read_json("best/result.json")["decisions"]


def test_a_job_whose_search_fails_ends_as_failed(cluster, s3):
    changes = {"train.lr": 1e30, "search.trials": 1}
    qatune.submit(SPEC, f"{s3}/failing", changes, address=cluster.jobs_address)
    status = invoke_json("status", f"{s3}/failing", "--follow", status=1)
    assert "Trial 0 diverged" in status["message"]
    wait_for(lambda: qatune.status(f"{s3}/failing").job["state"] == "failed", 60)


def test_a_rayjob_fetches_its_files_and_stops_on_bad_input(cluster, s3, tmp_path):
    """KubeRay submits the entry point as here, and retries only a job that ends as FAILED.

    See `JobDeploymentStatusRunning` in its ray-operator/controllers/ray/rayjob_controller.go.
    """
    from ray.job_submission import JobSubmissionClient

    files, image, run = tmp_path / "files", tmp_path / "image", f"{s3}/rayjob"
    qatune.launch_files("kuberay", SPEC, files, ["resources.cpus=3"], run=run)
    stage(str(files), f"{run}-files")
    image.mkdir()
    shutil.copy(files / "job.sh", image)
    job = yaml.safe_load((files / "rayjob.yaml").read_text())["spec"]
    client = JobSubmissionClient(cluster.jobs_address)
    client.submit_job(
        entrypoint=job["entrypoint"].replace("/qatune/", f"{image}/"),
        submission_id=job["jobId"],
        runtime_env={"env_vars": {"PYTHONPATH": str(files / "code")}},
    )
    wait_for(lambda: client.get_job_status(job["jobId"]).is_terminal())
    assert "no node holds a trial of 3 CPU" in client.get_job_logs(job["jobId"])
    assert client.get_job_status(job["jobId"]) == "STOPPED"
