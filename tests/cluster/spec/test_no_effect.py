"""Settings and choices that make no difference are named, and are not searched."""

import pytest

import qatune
from cluster.run.create import new_record
from cluster.run.resume.overrides import stored_spec
from cluster.search.limits import shape
from cluster.search.surrogate.cube import Cube
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from cluster.workflows.retraining.baselines import default_spec
from search_spaces import yaml_io
from tests.support.simulation import Simulation
from trainables.state.config import TrialConfig
from trainables.storage.memory import MemoryFolder

RHO = {"uniform": [0.8, 0.9]}
OPTIMIZERS = {"one_of": [{"optimizer": "adadelta"}, {"optimizer": "adamw"}], "rho": RHO}


def simulation_of(path):
    spec = yaml_io.load(path).plain()
    train = {"steps": None, "batch_size": None} | spec["train"]
    return Simulation(spec.get("search", {}), model=spec["model"], train=train)


def notes(simulation):
    return [note.partition(": ")[2] for note in simulation.plan.notes]


def values(trials, key):
    return {trial.config[key] for trial in trials}


def test_eight_configs_that_are_one_training_run_once(inputs):
    simulation = simulation_of(inputs / "faults" / "same-training.yaml")
    named = [note.partition(" makes no difference, since ")[0] for note in notes(simulation)]
    assert sorted(named) == ["model.window", "train.optimizer", "train.warmup"]
    (trial,) = simulation.run()
    assert trial.config["model.window"] == 384
    assert len(simulation.plan.sample(8)) == 1


def test_settings_that_nothing_reads_are_named_and_fixed(inputs, tmp_path):
    path = inputs / "faults" / "no-effect.yaml"
    assert make_plan(load_spec(path)).notes == [
        f"{path}:5: train.rho makes no difference, since only the adadelta optimizer reads it. "
        "It stays at 0.95, unsearched.",
        f"{path}:5: train.decay_share makes no difference, since only the wsd decay reads it. "
        "It stays at 0.2, unsearched.",
    ]
    simulation = simulation_of(path)
    trials = simulation.run()
    assert (values(trials, "train.rho"), values(trials, "train.decay_share")) == ({0.95}, {0.2})
    assert len(values(trials, "train.lr")) == len(trials) == 20
    run = qatune.load_run(simulation.save(tmp_path / "run"))
    assert run.record.info.searched == ["train.lr"]
    assert stored_spec(run.record).space.searched_keys() == ["train.lr"]


def test_a_setting_is_searched_in_the_branches_that_read_it():
    simulation = Simulation({"trials": 16, "sampler": "random"}, train=OPTIMIZERS)
    (note,) = notes(simulation)
    assert note.startswith("train.rho in train.one_of.1 makes no difference")
    trials, space = simulation.run(), simulation.plan.spec.space
    adamw = [trial for trial in trials if trial.config["train.optimizer"] == "adamw"]
    assert values(adamw, "train.rho") == {0.8}
    assert len(values(trials, "train.rho")) == 1 + len(trials) - len(adamw) > 2
    cube = Cube(space)
    assert "train.rho" not in cube.choices(cube.locate(adamw[0].config))
    assert simulation.plan.describe()["train.rho"] == "0.8 to 0.9"
    elsewhere = {"train.optimizer": "adamw", "train.rho": 0.85}
    assert space.best_variants(elsewhere) == [space.variants[1]]


@pytest.mark.parametrize("sampler", ["guided", "tpe"])
def test_samplers_take_a_setting_that_only_some_branches_search(sampler):
    trials = Simulation({"trials": 14, "sampler": sampler}, train=OPTIMIZERS).run()
    adamw = [trial for trial in trials if trial.config["train.optimizer"] == "adamw"]
    assert (len(trials), values(adamw, "train.rho")) == (14, {0.8})


@pytest.mark.parametrize(
    "sections",
    [
        {"train": {"rho": RHO, "optimizer": {"choice": ["adamw", "adadelta"]}}},
        {"train": {"optimizer": {"choice": ["adam", "adamw"]}, "weight_decay": {"int": [0, 1]}}},
        {"model": {"window": {"int": [20, 4000]}}},
        {"model": {"window": {"int": [20, 4000]}, "stride": {"choice": [10, 20]}}},
    ],
)
def test_a_setting_that_matters_in_some_configs_is_searched(sections):
    simulation = Simulation({}, **sections)
    assert not [note for note in notes(simulation) if "since" in note]
    assert simulation.plan.spec.space.fixed_values() == [{}]


def test_of_choices_that_are_alike_one_is_run():
    model = {"window": {"choice": [30, 256, 384]}}
    simulation = Simulation({"sampler": "grid"}, model=model, train={"lr": 0.01})
    (note,) = notes(simulation)
    assert note.startswith("model.window: 256 and 384 give the same training, since no context")
    assert sorted(min(trial.config["model.window"], 256) for trial in simulation.run()) == [30, 256]


def test_branches_that_are_alike_are_named():
    branches = [{"warmup": "none"}, {"warmup_steps": 0}, {"warmup_steps": 9}]
    simulation = Simulation({"sampler": "grid"}, train={"lr": 0.01, "one_of": branches})
    assert notes(simulation) == ["train.one_of.0 and train.one_of.1 give the same trainings."]
    assert len(simulation.run()) == 2


def test_fixing_a_setting_keeps_a_listed_config_valid():
    search = {"trials": 2, "first": [{"model.window": 30}]}
    simulation = Simulation(search, model={"stride": {"choice": [100, 20]}})
    simulation.run()
    assert simulation.trials[0].config["model.window"] == 30


def test_the_default_config_does_not_take_a_fixed_value():
    plan = Simulation({}, train={"rho": RHO}).plan
    assert "rho" not in default_spec(plan.spec, {}, plan.spec.needs)["train"]


def test_a_run_that_searched_such_a_setting_goes_on_with_its_space():
    simulation = Simulation({"trials": 4}, train={"rho": RHO})
    del simulation.info.data["fixed"]
    simulation.info.searched = new_record(
        load_spec(simulation.info.spec), MemoryFolder()
    ).info.searched
    simulation.plan = make_plan(stored_spec(simulation.record))
    assert simulation.plan.spec.space.searched_keys() == simulation.info.searched
    assert notes(simulation)[0].endswith("only the adadelta optimizer reads it.")
    assert len(values(simulation.run(), "train.rho")) > 1


def test_the_stored_hash_of_a_shape_stays_as_it_is():
    flat = {"model.name": "transformer", "model.blocks": 0, "model.modelling_blocks": 0}
    assert shape(TrialConfig.from_flat(flat)) == "ccd9ec5294bb1013"
