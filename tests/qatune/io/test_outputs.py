"""What each command's output may replace, and what a failed write leaves behind."""

import errno
import json
import os
import shutil
import signal
import stat
import threading
import zipfile
from pathlib import Path

import openpyxl
import optuna
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import qatune
from cluster.workflows.model_folder import replacing_best
from qa_models.data.formats.checksum import has_checksum, with_checksum
from qatune.cli.main import main
from tests.support.commands import spec_file, tiny
from tests.support.paths import STORED
from trainables.storage import LocalFolder
from trainables.storage.atomic import filling_folder
from trainables.storage.memory import MemoryFolder

ROWS = [
    {"id": f"q{n}", "question": "Who opened it?", "context": f"={n} Ada opened it", "answer": "Ada"}
    for n in range(3)
]
FILES = [
    *(f"data rows.csv --out out.{ending}" for ending in ("jsonl", "csv", "parquet")),
    *(f"predict model rows.csv --out out.{ending}" for ending in ("json", "csv", "parquet")),
    "predict model rows.csv --top-k 2 --out out.csv",
    "audit run --out out.yaml",
    "report run --out out.html",
    "export run --optuna out.db",
]
QUICK = tiny(data={"train": "synthetic:train:60", "test": None}, train={"steps": 2})
FULL = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qatune.analysis.report.page.get_plotlyjs", str)
    shutil.copytree(STORED / "format-1", "run")
    shutil.copytree(STORED / "export-words", "model")
    pd.DataFrame(ROWS).to_csv("rows.csv", index=False)


def status(line):
    with pytest.raises(SystemExit) as exit:
        main(line.split())
    return exit.value.code


def contents(folder="."):
    return {str(p): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize("line", FILES)
def test_only_an_earlier_output_is_replaced_unasked_and_it_keeps_its_mode(line):
    out = Path(line.split()[-1])
    out.write_text("mine")
    out.chmod(0o600)
    assert (status(line), out.read_text()) == (2, "mine")
    assert (status(f"{line} --overwrite"), status(line)) == (0, 0)
    assert (stat.S_IMODE(out.stat().st_mode), out.read_bytes() == b"mine") == (0o600, False)
    assert sorted(map(str, Path().iterdir())) == ["model", out.name, "rows.csv", "run"]


@pytest.mark.parametrize(
    "line",
    [
        "data book.xlsx#Sheet --out book.xlsx",
        "data all.zip#rows.csv --out all.zip",
        "data all.zip#batch#2.csv --out all.zip",
        "data folder --out folder/train.csv",
        "data folder:train --out folder/train.csv",
        "data folder --out hard.csv",
        "data rows.csv --out soft.csv",
        "data soft.csv --out rows.csv",
        "data rows.csv --out missing/../rows.csv",
        "data rows.csv --vectors vectors.txt --out vectors.txt",
        "data rows.csv --out run/trials/0000/trial.json",
        "predict model all.zip#rows.csv --out all.zip",
        "predict model rows.csv --out model/words.json",
        "predict model rows.csv --out run/best/model.json",
        "report run --out run/run.json",
        "audit run --out run/best/spec.yaml",
        "export run --optuna run/run.backup.json",
        "export run --tensorboard run/trials",
        "export run --tensorboard run",
        "export run/best --onnx run/best",
        "export run/best --data folder/train.csv --onnx folder",
        "train spec.yaml --out .",
        "train spec.yaml --out run/best",
        "launch-files slurm spec.yaml --out .",
    ],
)
def test_an_input_is_never_replaced(line, capsys):
    book = openpyxl.Workbook()
    for row in (ROWS[0], *(row.values() for row in ROWS)):
        book.active.append(list(row))
    book.save("book.xlsx")
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("rows.csv")
    Path("folder").mkdir()
    qatune.inspect_data("rows.csv", "folder/train.csv")
    Path("hard.csv").hardlink_to("folder/train.csv")
    Path("soft.csv").symlink_to("rows.csv")
    Path("vectors.txt").write_text("ada 1 2\n")
    spec_file(Path(), QUICK)
    before = contents()
    assert status(f"{line} --overwrite") == 2
    assert ("never overwritten" in capsys.readouterr().err) != ("missing" in line)
    assert contents() == before


@pytest.mark.parametrize("source", ["data/train.csv", "data", "data:train"])
@pytest.mark.parametrize("command", ["audit run --out", "report run --out", "export run --optuna"])
def test_the_data_of_a_moved_project_is_never_replaced(command, source, tmp_path, capsys):
    info = json.loads(Path("run/run.json").read_text())
    info["spec"]["data"]["train"] = str(tmp_path / "before" / source)
    for name in ("run.json", "run.backup.json"):
        Path("run", name).write_text(json.dumps(info))
    Path("data").mkdir()
    shutil.copy("rows.csv", "data/train.csv")
    assert status(f"{command} data/train.csv --overwrite") == 2
    assert "an input is never overwritten" in capsys.readouterr().err
    assert Path("data/train.csv").read_bytes() == Path("rows.csv").read_bytes()


@pytest.mark.parametrize("name", ["book.xlsx", "week #1.xlsx"])
def test_a_sheet_may_have_a_hash_sign_in_its_name(name):
    pd.DataFrame(ROWS).to_excel(name, sheet_name="Batch #2", index=False)
    assert qatune.inspect_data(f"{name}#Batch #2")["questions"] == 3


def test_labels_are_not_taken_for_an_earlier_output():
    Path("labels.json").write_text(json.dumps({"q0": "Ada"}, indent=0))
    qatune.inspect_data("rows.csv", "clean.jsonl")
    rows = map(json.loads, Path("clean.jsonl").read_text().splitlines())
    Path("labels.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    pd.read_json("clean.jsonl", lines=True).to_parquet("labels.parquet")
    qatune.predict("model", "rows.csv", "corrected.csv")
    table = pd.read_csv("corrected.csv").assign(answer="Eve")
    table.to_csv("corrected.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    before = contents()
    for name in ("labels.json", "labels.jsonl", "labels.parquet", "corrected.csv"):
        assert status(f"predict model rows.csv --out {name}") == 2
        assert status(f"data rows.csv --out {name}") == 2
    assert status("predict model rows.csv --out clean.jsonl") == 2
    assert contents() == before


@pytest.mark.parametrize(
    ("labels", "out", "expected"),
    [
        ("a.csv", "answers.csv", 2),
        ("a.csv", "a.json", 2),
        ("a.csv", "out/answers.parquet", 2),
        ("test.csv", "test-answers.csv", 2),
        ("test.csv", "answers.csv", 0),
    ],
)
def test_an_output_never_becomes_part_of_its_input_folder(labels, out, expected):
    Path("folder").mkdir()
    shutil.copy("rows.csv", f"folder/{labels}")
    for command in ("data", "predict model"):
        Path("folder", out).unlink(missing_ok=True)
        assert status(f"{command} folder --out folder/{out}") == expected
    assert Path("folder", out).exists() == (expected == 0)


@pytest.mark.parametrize(
    "line",
    [
        "report run --out run/trials/0007/trial.json",
        "report run --out link/0007/trial.json",
        "audit run --out run/seen.json",
        "data rows.csv --out run/retraining/run.json",
        "data rows.csv --out run/best-1/rows.csv",
        "predict model rows.csv --out run/best/seen.json",
        "predict model rows.csv --out model/tokenizer.json",
        "export run --tensorboard run/trials/0007",
    ],
)
def test_nothing_is_added_to_what_a_run_or_a_model_reads(line):
    Path("link").symlink_to("run/trials")
    before = contents()
    assert status(f"{line} --overwrite") == 2
    assert contents() == before


@pytest.mark.parametrize("name", ["table.csv", "answers.json", "mine/seen.json", "best/a.csv"])
def test_other_files_may_be_added_to_a_run(name):
    assert status(f"predict model rows.csv --out run/{name}") == 0


@pytest.mark.parametrize("name", ["b.csv", "b.json", "a.jsonl", "a.parquet", "test.csv"])
def test_a_folder_does_not_read_a_models_answers_as_labels(name):
    Path("folder").mkdir()
    pd.DataFrame(ROWS).assign(answer="opened it").to_csv("folder/a.csv", index=False)
    answers = qatune.predict("model", "rows.csv", f"folder/{name}")
    scores = qatune.evaluate("folder", f"folder/{name}")
    assert scores == qatune.evaluate("folder/a.csv", answers)
    assert scores.em == 0 and f"{name} holds answers of `predict`" in scores.notes[0]
    Path("folder/a.csv").unlink()
    with pytest.raises(qatune.InputError, match="name the file itself"):
        qatune.inspect_data("folder")
    if name != "b.json":  # which has no questions
        assert qatune.inspect_data(f"folder/{name}")["questions"] == 3


def test_another_tools_answers_are_not_scored_against_a_folder_that_holds_them():
    Path("folder").mkdir()
    shutil.copy("rows.csv", "folder/answers.csv")
    with pytest.raises(qatune.InputError, match="would count as right"):
        qatune.evaluate("folder", "folder/answers.csv")


def test_answers_may_be_kept_beside_the_model():
    assert [status("predict model rows.csv --out model/answers.json") for _ in range(2)] == [0, 0]


@given(st.lists(st.binary(max_size=40)), st.integers(0))
def test_a_checksum_holds_until_a_byte_is_changed(tmp_path_factory, pieces, place):
    path = tmp_path_factory.getbasetemp() / "checksummed"
    path.write_bytes(content := bytearray(b"".join(with_checksum(pieces, "data"))))
    assert (has_checksum(path, "data"), has_checksum(path, "predict")) == (True, False)
    content[place % len(content)] ^= 1
    path.write_bytes(content)
    assert not has_checksum(path, "data")


def test_a_link_and_a_pipe_are_written_through():
    Path("link.json").symlink_to("elsewhere/answers.json")
    answers = qatune.predict("model", "rows.csv", "link.json")
    assert json.loads(Path("elsewhere/answers.json").read_text()) == answers
    os.mkfifo(pipe := Path("pipe"))
    read = []
    reader = threading.Thread(target=lambda: read.append(pipe.read_text()), daemon=True)
    reader.start()
    qatune.predict("model", "rows.csv", pipe)
    reader.join(10)
    assert (json.loads(*read), pipe.is_fifo(), Path("link.json").is_symlink()) == (answers, 1, 1)


@pytest.mark.parametrize("line", ["data rows.csv", "predict model rows.csv"])
def test_standard_output_gets_the_output_alone(line, capfd):
    assert status(f"{line} --out /dev/stdout") == 0
    printed = capfd.readouterr().out
    assert (
        len([*map(json.loads, printed.splitlines())] if "data" in line else json.loads(printed))
        == 3
    )


def test_an_edited_next_spec_stays():
    first = qatune.load_run("run").write_next_spec()
    assert qatune.load_run("run").write_next_spec() == first
    first.write_text(edited := first.read_text() + "# mine\n")
    assert [status("audit run") for _ in range(2)] == [0, 0]
    assert status("audit run --out run/next.yaml") == 2
    assert first.read_text() == edited
    assert sorted(path.name for path in Path("run").glob("next*")) == ["next-2.yaml", "next.yaml"]


def test_a_run_that_cannot_be_written_is_audited_and_reported(monkeypatch, capsys):
    monkeypatch.setattr(LocalFolder, "write", raising(OSError(errno.EROFS, "Read-only")))
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "run")
    assert status("audit run --format json") == 0
    found = json.loads(capsys.readouterr().out)
    assert (bool(found["findings"]), found["next"]) == (True, None)
    assert qatune.load_run("run").report() == Path("run-report.html").absolute()


def test_an_optuna_file_is_written_under_its_exact_name():
    path = Path("a b#/x?y%41.db")
    names = [qatune.load_run("run").to_optuna(path) for _ in range(2)]
    assert [*path.parent.iterdir()] == [path]
    assert optuna.get_all_study_names(f"sqlite:///{shutil.copy(path, 'plain.db')}") == names


def test_a_folder_of_curves_is_replaced_but_the_users_files_stay():
    assert [status("export run --tensorboard curves") for _ in range(2)] == [0, 0]
    Path("curves/notes.txt").write_text("mine")
    assert status("export run --tensorboard curves") == 2
    assert status("export run --tensorboard curves --overwrite") == 0
    assert Path("curves/notes.txt").read_text() == "mine"


def test_launch_files_are_replaced_only_when_asked():
    line = "launch-files slurm demo --out files"
    assert status(line) == 0
    Path("files/search.sbatch").write_text("mine")
    assert (status(line), status(f"{line} --overwrite")) == (2, 0)
    assert str(Path("files").absolute()) in Path("files/search.sbatch").read_text()


@pytest.mark.parametrize("error", [KeyboardInterrupt, FULL])
@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("export run/best --onnx new/out", "qa_models.onnx.folder.write_export"),
        ("export run --tensorboard new/out", "qatune.analysis.tensorboard_export._scalars"),
        ("export run --optuna new/out.db", "cluster.search.studies._frozen"),
        ("launch-files slurm demo --out new/out", "cluster.launch.launch_files.write_code"),
        ("train spec.yaml --out out", "qatune.api.train.whole_machine"),
    ],
)
def test_a_command_that_is_cut_short_leaves_nothing(line, step, error, monkeypatch):
    spec_file(Path(), QUICK)
    monkeypatch.setattr(step, raising(error))
    before = contents()
    assert status(line) in ([130] if error is KeyboardInterrupt else [1, 2])
    assert contents() == before


def test_a_model_is_replaced_only_when_asked_and_only_by_a_complete_one(monkeypatch):
    shutil.copytree(STORED / "pretrained", "out")
    before = contents("out")
    with pytest.raises(qatune.InputError, match="--overwrite"):
        qatune.train(QUICK, "out")
    with monkeypatch.context() as patch, pytest.raises(qatune.InputError, match="No space"):
        patch.setattr("qa_models.inference.trained_model.TrainedModel.files", raising(FULL))
        qatune.train(QUICK, "out", overwrite=True)
    assert contents("out").items() >= before.items()
    qatune.train(QUICK, "out", overwrite=True)
    assert qatune.load_model("out").reads_words
    assert not Path("out/model.safetensors").exists()


@pytest.mark.parametrize("on_disk", [True, False])
def test_a_full_disk_leaves_the_best_model_as_it_was(on_disk):
    run = LocalFolder(Path("new")) if on_disk else MemoryFolder()
    (run / "best").write("model.json", b"first")
    with pytest.raises(OSError, match="No space"), replacing_best(run) as folder:
        folder.write("spec.yaml", b"second")
        raise FULL
    assert (run.names(), (run / "best").names()) == (["best"], ["model.json"])
    with replacing_best(run) as folder:
        folder.write("model.json", b"third")
    assert [(run / name).read("model.json") for name in run.names()] == [b"third", b"first"]


def test_a_signal_waits_until_a_folder_is_completely_replaced(monkeypatch):
    rename = Path.rename

    def interrupted(source, target):
        signal.raise_signal(signal.SIGINT)
        rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), filling_folder(Path("model")) as draft:
        for path in (STORED / "export-words").iterdir():
            (draft / path.name).write_text("new")
    signal.signal(signal.SIGINT, before)
    assert set(contents("model").values()) == {b"new"}
