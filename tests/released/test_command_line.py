"""Every command, its flags, and the keys of its JSON."""

import json
import shlex
from enum import EnumType

import pytest
import typer

from qatune.cli.main import app
from tests.commands import spec_file, tiny
from tests.released.snapshot import assert_kept, released, shape

# Capitals stand for the paths that `places` gives.
JSON_COMMANDS = [
    "check SPEC --sample 1 --smoke",
    "search DONE/spec.yaml --out DONE --resume",
    "resume DONE",
    "table RUN",
    "table RUN --rung first",
    "table RUN --by lr",
    "table RUN --by lr,hidden_size",
    "table RUN --view funnel",
    "table RUN --view pareto",
    "table MANY --view importance",
    "table HALF --view failures",
    "table RUN HALF",
    "table RUN HALF --view funnel",
    "audit RUN",
    "report RUN",
    "retrain RUN --top 2 --seeds 2 --set train.steps=9",
    "train SPEC --out NEW",
    "predict RUN/best synthetic:test:2",
    "predict RUN/best --question When? --context 'It opened in 1851.'",
    "evaluate synthetic:test:2 ANSWERS",
    "data synthetic:test:30 --out NEW --vectors VECTORS",
    "status RUN",
    "launch-files slurm SPEC --out NEW",
]


def commands():
    root = typer.main.get_command(app)
    return {"": root, **root.commands}


def describe(command):
    """Each flag under each of its spellings, and each argument under its position."""
    found, position = {}, 0
    for parameter in command.params:
        names = parameter.opts + parameter.secondary_opts
        if parameter.param_type_name == "argument":
            position += 1
            names = [f"argument {position}"]
        taken = parameter.type_descriptor.annotation
        facts = {
            "takes": {bool: "nothing", int: "a whole number"}.get(taken, "text"),
            "choices": list(taken) if isinstance(taken, EnumType) else [],
            "default": parameter.default,
            "required": parameter.required,
            "repeats": parameter.multiple or parameter.nargs == -1,
            "variable": parameter.envvar,
        }
        given = {key: fact for key, fact in facts.items() if fact not in (None, False, [])}
        found |= dict.fromkeys(names, given)
    return found


@pytest.mark.parametrize("name", released("flags"))
def test_a_command_keeps_its_flags(name):
    then, now = released("flags")[name], describe(commands()[name])
    for flag, facts in then.items():
        assert set(facts.get("choices", ())) <= set(now[flag].get("choices", ())), flag
        assert now[flag] | {"choices": None} == facts | {"choices": None}, flag
    assert [flag for flag in now.keys() - then.keys() if now[flag].get("required")] == []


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


@pytest.mark.parametrize("line", JSON_COMMANDS)
def test_a_command_keeps_its_json(line, places, run_command, request):
    if line.startswith("retrain"):
        request.getfixturevalue("without_ray")
    printed = run_command(*filled(line, places), "--format", "json")
    assert_kept("json", line, shape(json.loads(printed)))


def test_submit_keeps_its_json(places, run_command, jobs_api):
    line = "submit SPEC --out NEW"
    printed = run_command(*filled(line, places), "--address", jobs_api, "--format", "json")
    assert_kept("json", line, shape(json.loads(printed)))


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
