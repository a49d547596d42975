"""The `qatune` logger, `--verbose` and `--quiet`, and what stays of a host program's logging."""

import io
import json
import logging
import sys
from types import SimpleNamespace

import optuna
import pytest
import transformers
import typer
from huggingface_hub import utils as hub
from rich.console import Console
from rich.live import Live

import qatune
from cluster.logs import get_logger, notes_to
from cluster.ray_runtime.local_ray import local_ray
from qatune.cli.app import app
from qatune.cli.verbosity import logging_to_stderr
from qatune.io.progress import Meter
from tests.support.commands import invoke, spec_file, tiny
from tests.support.simulation import Simulation

logger = get_logger(__name__)
# Its validation split is so small that the plan has a warning, and its limit gives a note.
SPEC = tiny(
    data={"train": "synthetic:train:60", "test": None},
    train={"steps": 3, "lr": {"log": [1e-3, 1e-2]}},
    search={"trials": 1, "limits": {"parameters": 10**7}},
)
NOTE = "keep within search.limits"


@pytest.fixture
def host_levels():
    """A host program has set other libraries' levels, and must find them unchanged afterwards."""
    names = ["optuna", "transformers", "datasets", "huggingface_hub", "ray", "ray.tune", "qatune"]
    loggers = [logging.getLogger(name) for name in names]
    before = [each.level for each in loggers]
    for each in loggers:
        each.setLevel(17)
    yield
    after = {each.name: each.level for each in loggers}
    for each, level in zip(loggers, before, strict=True):
        each.setLevel(level)
    assert after == dict.fromkeys(names, 17)


def test_every_command_takes_both_flags():
    root = typer.main.get_command(app)
    for command in (root, *root.commands.values()):
        assert {"-v", "--verbose", "-q", "--quiet"} <= {f for p in command.params for f in p.opts}


def test_a_search_at_each_verbosity(tmp_path, without_ray, host_levels):
    line = ["search", spec_file(tmp_path, SPEC), "--format", "json"]
    quiet, usual, verbose = runs = [
        invoke(*words, cwd=tmp_path) for words in (["-q", *line], line, [*line, "--verbose"])
    ]
    assert all(json.loads(run.stdout)["winner"] for run in runs)
    warnings = quiet.stderr.splitlines()
    assert warnings and all(each.startswith("warning: ") for each in warnings)
    assert [usual.stderr.count(each) for each in (*warnings, NOTE)] == [1] * (len(warnings) + 1)
    assert "trial 0 starts" in usual.stderr and "debug: " not in usual.stderr
    assert "debug: Cache hit" in verbose.stderr and "debug: Trial 0 at rung" in verbose.stderr


def test_quiet_training_shows_only_its_result_and_warnings(tmp_path):
    spec = spec_file(tmp_path, tiny(train={"steps": 2}))
    done = invoke("train", spec, "--out", tmp_path / "model", "--quiet")
    assert "The model is in" in done.stdout and "step 2 of 2" not in done.stderr


def test_only_verbose_shows_a_traceback_and_it_is_safe(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_very_secret")
    line = ["table", "[red]\x1b[2J-100%s-hf_very_secret"]
    usual, verbose = (invoke(*flags, *line, status=2).stderr for flags in ([], ["-v"]))
    assert usual.startswith("error: ") and "Traceback" not in usual and "Traceback" in verbose
    for shown in (usual, verbose):
        assert r"[red]\x1b[2J-100%s-[redacted]" in shown
        assert "\x1b" not in shown and "hf_very_secret" not in shown


def test_a_script_sees_each_warning_once_and_gets_no_handler(
    tmp_path, without_ray, monkeypatch, capsys
):
    class Printer(qatune.Observer):
        def noted(self, note):
            print(note, file=sys.stderr)

    (warning, *_) = qatune.check(SPEC).notes
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        for notes, observer in enumerate([None, Printer()]):
            qatune.search(SPEC, tmp_path / str(notes), observer=observer)
            shown = capsys.readouterr().err
            assert (shown.count(warning), shown.count(NOTE)) == (1, notes)
        assert logging.root.handlers == logging.getLogger("qatune").handlers == []


@pytest.mark.parametrize(
    ("level", "printed", "logged"), [("NOTSET", 1, 0), ("INFO", 0, 1), ("WARNING", 0, 0)]
)
def test_a_trainings_note_is_shown_once_unless_quiet(level, printed, logged, caplog, capsys):
    with caplog.at_level(level, "qatune"), Meter() as meter, meter.showing_notes():
        logger.info("a note")
        logger.warning("a warning")
    assert capsys.readouterr().err == "note: a note\n" * printed
    assert caplog.messages == ["a note"] * logged + ["a warning"]


def test_a_hosts_handler_gets_safe_text_and_the_callers_place(caplog, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_very_secret")
    with notes_to((heard := []).append):
        logger.warning("%s: \x1b[2J", "hf_very_secret")
    (record,) = caplog.records
    assert (record.getMessage(), record.pathname) == (r"[redacted]: \x1b[2J", __file__)
    assert record.name.startswith("qatune.") and len(heard) == 1


def test_a_line_is_printed_above_a_live_display():
    console = Console(
        file=(screen := io.StringIO()), force_terminal=True, _environ={"TERM": "xterm"}
    )
    with logging_to_stderr(), Live("table", console=console, auto_refresh=False) as live:
        live.refresh()
        logger.info("[bold]hello")
    assert "\x1b[2Knote: [bold]hello\ntable" in screen.getvalue()


def test_tpe_leaves_optunas_level(host_levels):
    trials = Simulation({"trials": 16, "sampler": "tpe"}).run()
    assert len(trials) == 16 and optuna.logging.get_verbosity() == 17


def test_an_encoder_and_its_int8_export_leave_the_hosts_logging(
    encoder, tmp_path, host_levels, monkeypatch
):
    def bars():
        return transformers.logging.is_progress_bar_enabled(), hub.are_progress_bars_disabled()

    before, spec = bars(), tiny(train={"steps": 1})
    spec["model"] = {"name": "pretrained", "encoder": encoder}
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        model = qatune.train(spec, tmp_path / "model").folder
        qatune.export_onnx(model, tmp_path / "onnx", int8=True, warn=print)
        assert logging.root.handlers == [] and bars() == before


def test_starting_ray_leaves_its_level(host_levels, monkeypatch):
    def init(scratch, logging_level, **options):
        logging.getLogger("ray").setLevel(logging_level)  # as ray.init does

    stand_in = SimpleNamespace(__version__="2", is_initialized=bool, shutdown=bool)
    monkeypatch.setitem(sys.modules, "ray", stand_in)
    monkeypatch.setattr("cluster.ray_runtime.private.reset_token_cache", bool)
    monkeypatch.setattr("cluster.ray_runtime.private.init_in", init)
    with local_ray():
        assert logging.getLogger("ray").level == logging.ERROR
