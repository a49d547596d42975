"""Only code and declared data leave this machine."""

import gzip
import json
import shutil
import sys
import tomllib
import zipfile
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import qatune
from cluster.ray_runtime import code_bundle, connection, jobs_api
from cluster.run import inputs
from cluster.spec.spec import load_spec
from cluster.versions import PACKAGES
from qa_models.readers import plugins, registry
from qatune.cli.main import main
from tests.support.commands import spec_file, tiny
from tests.support.paths import ROOT
from trainables.storage import open_folder

SECRET = "do-not-ship-this"
SHIPPED = {"mine/__init__.py", "mine/reader.py", "mine/parts/more.py", "mine/lists/stop[1].txt"}


@pytest.fixture
def spec(tmp_path, monkeypatch):
    """A spec whose reader lies in a package, among secrets."""
    package = tmp_path / "project" / "mine"
    private = [".env", ".git/config", ".git/hooks/hook.py", "id_rsa", "keys.json", "lists/.key.txt"]
    private += ["parts/deploy.pem", "venv/pyvenv.cfg", "venv/bin/activate_this.py", "../outer.txt"]
    for name in private:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(SECRET)
    for name in SHIPPED:
        (package.parent / name).touch()
    shutil.copy(ROOT / "examples/conv_reader.py", package / "reader.py")
    (package / "key.py").symlink_to("id_rsa")
    (package / "parts/loop").symlink_to(package)
    (package.parent / "pyproject.toml").write_text(
        '[tool.setuptools.package-data]\nmine = ["lists/*", "../*.txt"]'
    )
    monkeypatch.setattr(plugins, "_imported", {})
    monkeypatch.setattr(plugins, "_folders", [])
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield spec_file(package.parent, tiny(model={"name": "mine.reader:ConvReader"}))
    registry._plugin_config_class.cache_clear()
    for name in ("mine", "mine.reader"):
        sys.modules.pop(name, None)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def users_files(packages):
    theirs = [path for path in map(Path, packages) if path.name not in PACKAGES]
    return {f"{path.name}/{name}" for path in theirs for name in files_in(path)}


def test_launch_files_hold_and_list_code_and_declared_data(spec, tmp_path, capfd, monkeypatch):
    out = tmp_path / "out"
    line = ["qatune", "launch-files", "slurm", str(spec), "--out", str(out), "--format", "json"]
    monkeypatch.setattr(sys, "argv", line)
    with suppress(SystemExit):
        main()
    assert not any(SECRET.encode() in (out / name).read_bytes() for name in files_in(out))
    theirs = {"spec.yaml", "code/pyproject.toml", *(f"code/{name}" for name in SHIPPED)}
    assert set(json.loads(capfd.readouterr().out)["shipped"]) == theirs
    copied = {name for name in files_in(out) if name.startswith(("code/", "data/", "spec."))}
    assert set((out / "shipped.txt").read_text().splitlines()) == copied
    # The search that the launch files start sends this copy on to the other nodes.
    monkeypatch.setattr(plugins, "code_paths", lambda _: [out / "code/mine"])
    assert code_bundle.reader_files(set()).keys() == SHIPPED


def test_the_reader_of_another_spec_in_the_same_program_is_not_shipped(spec, tmp_path):
    assert code_bundle.reader_files(load_spec(spec).readers).keys() == SHIPPED
    qatune.launch_files("slurm", tiny(), out=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out/code").iterdir()} == set(PACKAGES)


def test_a_submitted_job_gets_the_same_files(spec, tmp_path, monkeypatch):
    sent = []
    client = SimpleNamespace(
        submit_job=lambda runtime_env, **_: sent.append(users_files(runtime_env["py_modules"]))
    )
    monkeypatch.setattr(jobs_api, "_client", lambda _: nullcontext(client))
    run, readers = open_folder(tmp_path / "run"), load_spec(spec).readers
    job = jobs_api.send("http://127.0.0.1:1", run, readers, "resume", [])
    assert sent == [SHIPPED] == [set(job.code)]


def test_a_joined_cluster_gets_the_same_files_also_under_uv(spec, monkeypatch):
    import ray

    constants, sent = ray._private.ray_constants, []
    monkeypatch.setattr(constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(
        ray, "init", lambda runtime_env, **_: sent.append(users_files(runtime_env["py_modules"]))
    )
    monkeypatch.setattr(connection, "authenticated", lambda _: nullcontext())
    with connection.joined_ray("auto", load_spec(spec).readers):
        assert sent == [SHIPPED]
    assert not constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV


def test_an_installed_package_keeps_the_data_that_pip_installed(tmp_path, monkeypatch):
    for name in ("own/__init__.py", "own/words.txt", "own/key.pem", "own-1.dist-info/RECORD"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("own/__init__.py,,\nown/words.txt,,\n")
    monkeypatch.setattr(plugins, "code_paths", lambda _: [tmp_path / "own"])
    assert list(code_bundle.reader_files(set())) == ["own/__init__.py", "own/words.txt"]


def test_all_of_our_own_package_data_is_shipped():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    declared = {
        path
        for package, patterns in project["tool"]["setuptools"]["package-data"].items()
        for pattern in patterns
        for path in ROOT.joinpath(*package.split(".")).glob(pattern)
    }
    assert declared
    assert declared <= set(code_bundle.code_files(set()).values())


def test_only_what_is_read_is_copied_of_a_model_folder_and_a_zip(tmp_path):
    model = shutil.copytree(ROOT / "tests/stored/format-1/best", tmp_path / "model")
    for name in ("service-account.json", "token.txt", ".keys.safetensors"):
        (model / name).write_text(SECRET)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("vectors.txt", "the 0.5 0.25\n")
        archive.writestr("keys.txt", SECRET)
    given = tiny(data={"vectors": f"{tmp_path}/all.zip#vectors.txt"})
    given |= {"model": {}, "train": {"init_from": str(model)}}
    out, run, loaded = tmp_path / "out", open_folder(tmp_path / "run"), load_spec(given)
    qatune.launch_files("slurm", given, out)
    inputs.ship_starts(run, loaded)
    inputs.ship(run, inputs.local_inputs(loaded.data))
    needed = ["model.json", "seen.json", "vectors.safetensors", "weights.safetensors", "words.json"]
    expected = {"vectors.txt.gz", *(f"model-0/{name}" for name in needed)}
    assert files_in(out / "data") == files_in(tmp_path / "run/inputs") == expected
    assert set(inputs.shipped_names(run)) == {f"inputs/{name}" for name in expected}
    assert gzip.decompress((out / "data/vectors.txt.gz").read_bytes()) == b"the 0.5 0.25\n"
    inputs.use_shipped_starts(run)  # which checks the copy against its digest
