"""The commands take the flags and print the JSON keys that docs/commands.md shows."""

import json
import re
import shlex

import pytest
import typer

from qatune.cli.app import app
from tests.support.commands import spec_file, tiny
from tests.support.paths import ROOT

PAGE = (ROOT / "docs/commands.md").read_text()
USAGES = re.findall(r"^\| `([a-z-]+) ([A-Z].*?)` \|", PAGE, re.MULTILINE)
TRIAL = "trial state step examples rung f1 em loss seconds parameters latency_ms reason proposer"
STATUS = "state message seconds trials leader job"
# Each command with keys of its JSON, or of its first row. Capitals stand for the paths of `places`.
JSON_KEYS = {
    "check SPEC --sample 1 --smoke": "plan rungs notes samples smoke",
    "search DONE/spec.yaml --out DONE --resume": "run seconds winner trials",
    "resume DONE": "run seconds winner trials",
    "table RUN": f"{TRIAL} train.lr",
    "table RUN --rung first": TRIAL,
    "table RUN --by lr": "train.lr trials mean_f1",
    "table RUN --by lr,hidden_size": "train.lr model.hidden_size trials",
    "table RUN --view funnel": "reached",
    "table RUN --view pareto": "trial f1 parameters",
    "table MANY --view importance": "importance",
    "table HALF --view failures": "state cause first",
    "table RUN HALF": "run f1",
    "table RUN HALF --view funnel": "run reached",
    "audit RUN": "verdict findings next",
    "report RUN": "report",
    "retrain RUN --top 2 --seeds 2 --set train.steps=9": (
        "trial validation test spread interval baselines compute comparisons candidates model"
    ),
    "train SPEC --out NEW": "state examples_per_second validation test model",
    "predict RUN/best synthetic:test:2": "synthetic-test-0-0",
    "predict RUN/best --question When? --context 'It opened in 1851.'": (
        "answer start end probability score"
    ),
    "evaluate synthetic:test:2 ANSWERS": "em f1 questions missing unknown notes",
    "data synthetic:test:30 --out NEW --vectors VECTORS": (
        "questions contexts articles unanswerable unlabelled repaired unusable repaired_ids "
        "unusable_ids lengths vector_coverage chance_loss notes"
    ),
    "status RUN": STATUS,
    "launch-files slurm SPEC --out NEW": "folder next",
}


def test_every_command_is_documented():
    assert {name for name, _ in USAGES} == typer.main.get_command(app).commands.keys()


@pytest.mark.parametrize(("name", "usage"), USAGES)
def test_a_command_takes_its_documented_flags(name, usage):
    parameters = typer.main.get_command(app).commands[name].params
    flags = {flag for each in parameters for flag in each.opts + each.secondary_opts}
    assert set(re.findall(r"--[a-z][a-z0-9-]*", usage)) <= flags


@pytest.fixture
def places(copy_of, stored, tmp_path):
    run, done = copy_of("format-1"), copy_of("half-way-retraining")
    spec_file(done, json.loads((done / "run.json").read_text())["spec"])
    (tmp_path / "answers.json").write_text('{"synthetic-test-0-0": "oak"}')
    (tmp_path / "vectors.txt").write_text("the 0.1 0.2\nmill 0.3 0.4\n")
    return {
        "RUN": run,
        "DONE": done,  # its search has ended, so going on with it starts no Ray
        "HALF": stored / "half-way-run",
        "MANY": with_many_trials(run, tmp_path / "many"),
        "SPEC": spec_file(tmp_path, tiny(train={"steps": 9})),
        "ANSWERS": tmp_path / "answers.json",
        "VECTORS": tmp_path / "vectors.txt",
        "NEW": tmp_path / "new",
    }


def with_many_trials(run, folder):
    """A run with enough trials for the importance view, which are variations of one of `run`."""
    trial = json.loads((run / "trials/0000/trial.json").read_text())
    for number in range(12):
        trial["number"], trial["config"]["train.lr"] = number, 0.01 + 0.003 * number
        (folder / f"trials/{number:04d}").mkdir(parents=True)
        (folder / f"trials/{number:04d}/trial.json").write_text(json.dumps(trial))
    (folder / "run.json").write_bytes((run / "run.json").read_bytes())
    return folder


def filled(line, places):
    words = (word.partition("/") for word in shlex.split(line))
    return [f"{places.get(head, head)}{slash}{rest}" for head, slash, rest in words]


@pytest.mark.parametrize("line", JSON_KEYS)
def test_the_json_of_a_command(line, places, run_command, request):
    if line.startswith("retrain"):
        request.getfixturevalue("without_ray")
    printed = json.loads(run_command(*filled(line, places), "--format", "json"))
    first = printed[0] if isinstance(printed, list) else printed
    assert first.keys() >= set(JSON_KEYS[line].split())


def test_the_json_of_submit(places, run_command, jobs_api):
    line = filled("submit SPEC --out NEW", places)
    printed = json.loads(run_command(*line, "--address", jobs_api, "--format", "json"))
    assert printed.keys() >= {"run", *STATUS.split()}


@pytest.mark.parametrize(
    ("line", "status", "part"),
    [
        ("--version", 0, "qatune "),
        ("table RUN --format csv", 0, "trial,state,step,examples,rung,f1,em,loss,seconds,"),
        ("table RUN --format markdown", 0, "| trial | state |"),
        ("table RUN --format latex", 0, r"\toprule"),
        ("export RUN --tensorboard NEW", 0, "Wrote"),
        ("logs RUN 0", 0, "From step 0"),
        ("stop RUN", 0, "not going"),
        ("status RUN --follow", 0, "finished"),
        ("status HALF --follow", 130, "interrupted"),
        ("train SPEC --out NEW --set train.lr=1e30 --format json", 1, '"diverged"'),
        ("check SPEC --set train.lr=-1", 2, ""),
    ],
)
def test_other_output_and_the_exit_statuses(line, status, part, places, run_command):
    assert part in run_command(*filled(line, places), status=status)
