"""`fit` and `retrain --time`. What they measure is scripted, so no test depends on the speed."""

import json
import re
from types import SimpleNamespace

import pytest
import yaml

import qatune
import qatune.api.fit
import qatune.api.search
from cluster.backends.in_process import InProcess
from cluster.run.time_budget import FinalTraining, TimeBudget
from cluster.run.trial import Trial
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from cluster.workflows import sizing
from cluster.workflows.retraining import closing, cores, final_scores, timed
from qa_models.data.examples import synthetic
from tests.support.commands import invoke, invoke_json, spec_file, tiny
from tests.support.simulation import Simulation
from trainables.profiling import throughput, validation_time
from trainables.state.config import TrialConfig
from trainables.state.progress import Evaluation
from trainables.training.deadline import Deadline
from trainables.training.trainer import Trainer

SPEC = tiny(train={"lr": {"log": [1e-3, 1e-1]}}, search={"trials": 2})
FINAL_STEPS = 150


@pytest.fixture(autouse=True)
def scripted(monkeypatch, without_ray):
    """Trials get 30 steps, the final training has time for 150, and it stays on one core."""
    tried = {"examples_per_second": 1, "validation_seconds": 0.1, "config": {"train.batch_size": 8}}
    monkeypatch.setattr(sizing, "profile_largest", lambda *_: [tried])
    monkeypatch.setattr(Deadline, "last_step", lambda _, step: FINAL_STEPS)
    monkeypatch.setattr(cores, "_MAX_CORES", 1)
    monkeypatch.setattr("qatune.api.fit.ray_backend", qatune.api.search.ray_backend)


def check_model(run):
    result = json.loads((run / "best/result.json").read_text())
    train = yaml.safe_load((run / "best/spec.yaml").read_text())["train"]
    assert result["examples"] == train["examples"] == 8 * FINAL_STEPS
    assert qatune.status(run).state == "finished"
    return result


def test_one_command_sizes_searches_trains_and_says_why(tmp_path):
    run = tmp_path / "run"
    printed = invoke_json("fit", spec_file(tmp_path, SPEC), "--time", "15m", "--out", run)
    assert qatune.load_run(run).record.info.rungs[-1] == 240
    assert printed["test"] == check_model(run)["test"]
    ended, trains = printed["decisions"]
    assert re.match(r"The search ended after 2 trials and \w+ of 15m00s, since", ended)
    assert re.match(r"Trial \d trains for", trains)
    again = invoke("fit", tmp_path / "spec.yaml", "--time=15m", "--out", run, "--resume").stdout
    assert again.endswith(f"qatune retrain {run} --time 45m\n")  # the deadline has cut it short
    assert trains in " ".join(invoke("audit", run, "--all").stdout.split())
    assert not (run / "best-1").exists()
    assert qatune.load_run(run).report(tmp_path / "report.html")


class Interrupting(qatune.Observer):
    def __init__(self, in_final_training):
        self.is_armed, self._arms = not in_final_training, in_final_training

    def retraining(self, record):
        self.is_armed = self._arms

    def started(self, record, budget):
        if self.is_armed:
            raise KeyboardInterrupt


@pytest.mark.parametrize("in_final_training", [False, True])
@pytest.mark.parametrize("by", ["resume", "fit"])
def test_an_interrupted_fit_goes_on_with_the_time_that_is_left(tmp_path, in_final_training, by):
    run = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        qatune.fit(SPEC, 900, run, observer=Interrupting(in_final_training))
    assert qatune.status(run).state == "interrupted"
    budget = json.loads((run / "budget.json").read_text())
    (run / "budget.json").write_text(json.dumps(budget | {"spent": 100}))
    if by == "fit":
        qatune.fit(SPEC, 900, run, resume=True)
    else:
        assert f"saved in {run}/best" in invoke("resume", run, "--time", "1m").stdout
    check_model(run)
    after = json.loads((run / "budget.json").read_text())
    assert (after["seconds"], after["spent"] > 100) == (900 if by == "fit" else 960, True)


def test_too_short_a_time_is_refused_with_one_that_will_do(tmp_path):
    with pytest.raises(qatune.InputError, match="too short") as refusal:
        qatune.fit(SPEC, "1m", tmp_path / "run")
    assert not (tmp_path / "run").exists()
    least = re.search(r"at least (\w+)\.", str(refusal.value))[1]
    assert qatune.fit(SPEC, least, tmp_path / "run").test


def test_a_length_that_cannot_be_shortened_must_fit(tmp_path):
    with pytest.raises(qatune.InputError, match="a trial of the spec's length"):
        qatune.fit(SPEC, "15m", tmp_path, {"train.steps": 5000, "train.warmup_steps": 1000})


def test_a_refit_that_the_deadline_cuts_short_is_not_saved(tmp_path, monkeypatch):
    spec = SPEC | {"retrain": {"epochs": 1}}
    run = qatune.search(spec, tmp_path / "run", {"train.epochs": 1})
    monkeypatch.setattr(Deadline, "last_step", lambda _, step: 5)
    result = qatune.retrain(run.folder, time="10m")
    assert (result.details["refit_questions"], result.details["step"]) == (None, run.winner.step)


def test_retrain_with_a_time_is_the_second_half_and_is_not_taken_for_a_whole_training(tmp_path):
    run = qatune.search(SPEC, tmp_path / "run", {"train.steps": 30}).record.folder.path
    first = qatune.retrain(run, time="10m")
    check_model(run)
    assert first.details["baselines"] == []
    trainings = len(list(run.glob("retraining/trials/*")))
    qatune.retrain(run, time="10m")
    assert len(list(run.glob("retraining/trials/*"))) > trainings
    for options, message in (
        ({"top": 2}, "neither --top"),
        ({"overrides": {"train.epochs": 2}}, "sets the length"),
    ):
        with pytest.raises((qatune.InputError, qatune.SpecError), match=message):
            qatune.retrain(run, time="10m", **options)


def test_if_the_long_training_diverges_the_searchs_own_is_saved(tmp_path, monkeypatch):
    changes = {"data.validation": 0.03, "search.sampler": "random"}
    run = qatune.search(SPEC, tmp_path / "run", changes)
    monkeypatch.setattr(timed, "_RATE_EXPONENT", 20)
    two = {"cpus": 2, "processes": 1}
    monkeypatch.setattr(timed, "with_all_cores", lambda f, *_: (f.model_copy(update=two), 100))
    monkeypatch.setattr(cores.preflight, "this_machine", lambda: {"cpus": 2, "gpus": 0})
    threads, answers = [], final_scores.answers
    monkeypatch.setattr(
        final_scores,
        "answers",
        lambda job, *rest: threads.append(job.threads) or answers(job, *rest),
    )
    result = qatune.retrain(run.folder, time="10m")
    assert result.validation == run.winner.evaluations[-1].scores()
    assert threads == [2]  # for which the time was left


def test_with_few_labels_it_refits_at_the_specs_length_and_ends_early(tmp_path, monkeypatch):
    start = qatune.train(tiny(data={"test": None}), tmp_path / "start").folder
    train = {"init_from": str(start), "epochs": 1, "batch_size": 8, "lr": {"log": [1e-4, 1e-2]}}
    spec = {"data": {"train": "synthetic:labels:200"}, "train": train, "search": {"trials": 2}}
    lengths, advance = set(), Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda t, s: lengths.add(t.rungs[-1]) or advance(t, s))
    result = qatune.fit(spec, "1h", tmp_path / "run")
    assert lengths == {result.run.record.info.data["train_questions"], 200}
    assert result.details["refit_questions"] == 200
    assert "keeps its length" in result.details["decisions"][-1]


@pytest.mark.parametrize(("seconds", "validating"), [(1200, 1), (36000, 1), (1200, 15)])
def test_trials_and_rungs_grow_with_the_time(seconds, validating):
    plan = make_plan(load_spec(SPEC, {"data.train": "synthetic:train:3000"}))
    budget = TimeBudget(command="fit", seconds=seconds)
    rungs = sizing.sized(plan, sizing.size_search(plan, budget, 2, 10, validating, 240)).rungs
    assert rungs[-1] / 10 == pytest.approx(seconds / 12, rel=0.06)
    assert rungs[0] / 10 >= 2 * validating - 0.1
    assert len(rungs) == (3 if validating == 1 else 2)


def test_short_trials_leave_a_fine_tuning_the_time_for_its_full_length(encoder):
    spec = {"data": {"train": "synthetic:labels:400"}, "train": {"epochs": 2, "batch_size": 8}}
    plan = make_plan(load_spec(spec | {"model": {"name": "pretrained", "encoder": encoder}}))
    size = sizing.size_search(plan, TimeBudget(command="fit", seconds=900), 2, 1.7, 10, 240)
    assert size.examples == 240
    assert (900 - size.seconds) * 1.7 > 1.15 * 2 * 400


def depth_spec(encoder, **model):
    depth = {"blocks": {"choice": [1, 2]}, "frozen_blocks": {"int": [0, 1]}}
    return {
        "data": {"train": "synthetic:labels:400"},
        "model": {"name": "pretrained", "encoder": encoder} | depth | model,
        "train": {"epochs": 20, "batch_size": 8, "lr": {"log": [1e-4, 1e-2]}},
        "search": {"trials": 3, "sampler": "random", "scheduler": "none"},
    }


@pytest.mark.parametrize(
    ("pace", "changes", "is_held"),
    [
        (10, {}, True),
        (2, {}, False),  # the final training is short too
        (100, {}, False),  # the trials have the full length
        (10, {"search.limits.parameters": 10**9}, False),
    ],
)
def test_short_trials_do_not_choose_the_depth_of_a_long_training(encoder, pace, changes, is_held):
    plan = make_plan(load_spec(depth_spec(encoder), changes))
    size = sizing.size_search(plan, TimeBudget(command="fit", seconds=900), 2, pace, 1, 240)
    assert size.full_depth == is_held


def test_the_full_depth_is_within_the_space_and_rules_out_no_encoder(encoder, deep_encoder):
    def held(*given, **model):
        plan = make_plan(load_spec(depth_spec(*given, **model)))
        return sizing.at_full_depth(plan).spec.space.fixed_values()[0]

    assert held(deep_encoder, blocks={"choice": [4, 8]}, frozen_blocks={"int": [1, 3]}) == {
        "model.blocks": 8,
        "model.frozen_blocks": 1,
    }
    assert held(deep_encoder, blocks={"choice": [4, None]})["model.blocks"] is None
    both = {"choice": [encoder, deep_encoder]}
    assert held(both, blocks={"choice": [1, 12]}) == {"model.frozen_blocks": 0}
    qanet = make_plan(load_spec(tiny(model={"name": "qanet", "blocks": {"choice": [1, 2]}})))
    assert sizing.at_full_depth(qanet).spec.space.fixed_values() == [{}]


def test_the_full_depth_holds_for_every_trial_and_after_a_resume(tmp_path, monkeypatch, encoder):
    monkeypatch.setattr(sizing, "_EXAMPLES_FOR_FULL_DEPTH", 500)
    run, spec = tmp_path / "run", depth_spec(encoder)
    with pytest.raises(KeyboardInterrupt):
        qatune.fit(spec, 900, run, observer=Interrupting(False))
    result = qatune.fit(spec, 900, run, resume=True)
    configs = [trial.config for trial in result.run.record.trials]
    assert {(c["model.blocks"], c["model.frozen_blocks"]) for c in configs} == {(2, 0)}
    assert result.run.record.info.searched == ["train.lr"]
    assert sum("encoder's blocks" in each for each in result.details["decisions"]) == 1
    assert result.run.report(tmp_path / "report.html")


def test_a_larger_model_is_taken_only_if_the_time_pays_for_it(tmp_path):
    class Sizes(Simulation):
        def training_seconds(self, config):
            return config["model.hidden_size"]

    simulation = Sizes(
        {"sampler": "grid", "scheduler": "none"},
        lambda config: 1.0 if config["model.hidden_size"] == 8 else 0.0,
        model={"hidden_size": {"choice": [8, 32]}},
        train={"lr": 0.01},
    )
    simulation.run()
    run = qatune.load_run(simulation.save(tmp_path / "run")).record
    chosen = (timed.best_for_time(run, TimeBudget(command="fit", seconds=s)) for s in (100, 1e5))
    assert [trial.config["model.hidden_size"] for trial in chosen] == [8, 32]


@pytest.mark.parametrize(
    ("paces", "seconds", "chosen"),
    [
        ({1: 90, 2: 170}, 1000, (2, 2, 16)),
        ({1: 90, 2: 170}, 400, (2, 2, None)),  # too few steps for a larger batch
        ({1: 150, 2: 120}, 1000, (2, 1, None)),
        ({1: 90, 2: 80}, 1000, (None, None, None)),
        ({}, 100, (None, None, None)),  # no time to measure
    ],
)
def test_the_final_training_takes_the_cores_as_they_measure(monkeypatch, paces, seconds, chosen):
    monkeypatch.setattr(cores, "_MAX_CORES", 2)
    monkeypatch.setattr(cores, "START_SECONDS", 5)
    monkeypatch.setattr(cores.preflight, "this_machine", lambda: {"cpus": 4})
    monkeypatch.setattr(cores, "_measure", lambda *arguments: paces[arguments[-2]])
    plan, final = make_plan(load_spec(tiny())), FinalTraining(trial=0, closing_seconds=0)
    final, _ = cores.with_all_cores(final, plan, None, plan.spec.single(), 100, seconds, 10**9)
    assert (final.cpus, final.processes, final.batch_size) == chosen


def test_slow_first_steps_and_a_moment_of_load_do_not_lower_the_measured_pace(monkeypatch):
    clock, costs, advance = [0.0], iter([9, 9, 4, 1, 6, 1, 1]), Trainer.advance

    def one_step(trainer, _seconds):
        advance(trainer, 0)
        clock[0] += next(costs)

    monkeypatch.setattr(Trainer, "advance", one_step)
    monkeypatch.setattr(throughput, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    plan = make_plan(load_spec(tiny()))
    assert cores._measure(plan, InProcess(), plan.spec.single(), 1, 2, 1, 16) == 16


@pytest.mark.parametrize(
    ("validating", "layout", "scoring"),
    [
        (100, {}, 115),  # as the trial validated, with a margin
        (100, {"cpus": 4, "processes": 1}, 25),
        (100, {"cpus": 4, "processes": 2}, 50),  # one process scores
        (1, {"cpus": 4, "processes": 1}, 1.15),  # too short to be worth timing
    ],
)
def test_scoring_is_left_the_time_that_it_takes_on_its_cores(
    monkeypatch, validating, layout, scoring
):
    monkeypatch.setattr(validation_time, "validation_seconds", lambda each: 100 / each.threads)
    plan = make_plan(load_spec(tiny(data={"test": "synthetic:test:120:hard"})))
    validation, test = (
        sum(len(q.question + q.context) for q in questions)
        for questions in (plan.data.validation_questions, plan.test_set().questions)
    )
    scores = Evaluation(examples=8, step=1, seconds=1, em=0, f1=0, loss=1)
    trial = Trial(
        number=0, config=plan.spec.single().flat(), evaluations=[scores], seconds=validating
    )
    left = closing.Closing(plan, trial, 1, TimeBudget(command="fit", seconds=900), False)
    final = FinalTraining(trial=0, closing_seconds=0, **layout)
    expected = scoring * (1 + test / validation) + 1 + 9
    assert left.seconds_on_cores_of(final, InProcess()) == pytest.approx(expected)


def test_settings_are_carried_to_the_new_length():
    flat = {"model.name": "bidaf", "train.examples": 3200, "train.warmup_steps": 10}
    carried = timed._carried(TrialConfig.from_flat(flat), 3200, 64_000, 10_000, 32)
    assert (carried["warmup_steps"], carried["dropout"]) == (200, 0.1)
    assert 0.5 < carried["lr"] / 2e-3 < 1
    assert "dropout" not in timed._carried(TrialConfig.from_flat(flat), 3200, 6400, 10_000, 32)


def test_launch_files_run_a_fit(tmp_path):
    qatune.launch_files("slurm", SPEC, tmp_path / "files", time="2h")
    assert "qatune fit spec.yaml --time 7200 " in (tmp_path / "files/search.sbatch").read_text()


def test_the_demos_questions_need_more_than_matching_words():
    questions = synthetic.read("synthetic:train:600:hard")
    assert all(q.context.startswith(q.answers[0].text, q.answers[0].start) for q in questions)
    places = [re.search(r"\w+(house|hall)", q.question)[0] in q.context for q in questions]
    assert 0.4 < sum(places) / len(places) < 0.6
