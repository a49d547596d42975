"""Keeping to a machine's cores, memory and disk."""

import os
import subprocess
from itertools import pairwise
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import qatune
from cluster.backends import preflight, trial_resources
from cluster.backends.ray_cluster import ray_backend
from cluster.backends.simulated import Simulated
from cluster.ray_runtime import private
from cluster.ray_runtime.local_ray import local_ray
from cluster.spec.extreme_configs import largest_configs, largest_footprints
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from tests.support.commands import command, spec_file, tiny
from tests.support.commands import qatune as run_command
from tests.support.consistency import assert_complete
from tests.support.ray_cluster import ray_cluster
from tests.support.simulation import Simulation
from trainables.storage import open_folder


@pytest.mark.parametrize(
    ("room", "search", "slots"),
    [(99, {}, 16), (16, {}, 14), (4.5, {}, 4), (0.5, {}, 1), (2, {"concurrency": 9}, 16)],
)
def test_where_memory_is_short_fewer_trials_run(monkeypatch, room, search, slots):
    from cluster.ray_runtime.nodes import Node

    plan = make_plan(load_spec(tiny(search=search)))
    memory = room * largest_footprints(plan)[0].memory_mb()
    monkeypatch.setattr(preflight, "this_machine", lambda: {"cpus": 16, "gpus": 0})
    monkeypatch.setattr(trial_resources, "usable_memory_mb", lambda: memory)
    resources, node = (
        trial_resources.TrialResources(plan.spec.resources),
        Node("", "", 16, 0, "", memory),
    )
    assert resources.slots_here(plan) == slots
    assert node.slots(resources.within_memory(plan.spec.resources.slot, node)) == slots


def test_the_largest_config_has_the_largest_encoder_and_no_frozen_block(encoder, deep_encoder):
    model = {"name": "pretrained", "hidden_size": None, "frozen_blocks": {"choice": [1, 0]}}
    for encoders in ([encoder, deep_encoder], [deep_encoder, encoder]):
        spec = tiny(model=model | {"encoder": {"choice": list(map(str, encoders))}})
        (config,) = largest_configs(make_plan(load_spec(spec)))
        assert (config.start, config.model.frozen_blocks) == (str(deep_encoder), 0)


def test_a_retraining_counts_the_memory_of_its_largest_candidate():
    small, large = (load_spec(tiny(model={"hidden_size": size})) for size in (8, 64))
    assert largest_footprints(make_plan(small, [small, large])) == largest_footprints(
        make_plan(large)
    )


class Checkpointing(Simulation):
    """Each trial has a checkpoint as large as its real one. `peak` is the most there ever was."""

    peak = 0

    def advance(self, trial):
        self.record.checkpoints(trial).write("last", b"")
        (size,) = largest_footprints(self.plan)
        used = sum(size.checkpoint_bytes(t.state == "completed") for t in self.kept())
        self.peak = max(self.peak, used)
        return super().advance(trial)

    def kept(self):
        return [trial for trial in self.trials if self.record.checkpoints(trial).has("last")]


@pytest.mark.parametrize("budget", [{"time": 60}, {"trials": 40}])
@pytest.mark.parametrize("scheduler", ["planned", "asha", "none"])
def test_the_preflight_counts_every_checkpoint_and_few_outlast_the_search(budget, scheduler):
    simulation = Checkpointing(budget | {"sampler": "random", "scheduler": scheduler})
    simulation.run(workers=2)
    assert simulation.peak <= preflight.checkpoint_bytes(simulation.plan, 2) < 5 * simulation.peak
    assert simulation.record.winner() in simulation.kept()
    assert all(trial.state == "completed" for trial in simulation.kept())


@pytest.mark.slow
def test_a_private_ray_has_the_cores_that_qatune_counts_and_keeps_to_the_memory(
    monkeypatch, tmp_path
):
    class Watcher(qatune.Observer):
        def progressed(self, trial):
            import ray

            total, free = ray.cluster_resources(), ray.available_resources()
            seen.add((total["CPU"], free.get("memory", 0) < total["memory"] / 2))

    seen = set()
    monkeypatch.setattr(preflight, "usable_cores", lambda: 3)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1500")
    spec = tiny(train={"steps": 9, "lr": {"choice": [1e-3, 1e-2]}})
    run = qatune.search(spec, tmp_path / "run", observer=Watcher())
    spells = sorted((each.began, each.ended) for trial in run.trials for each in trial.spells)
    assert all(before[1] <= after[0] for before, after in pairwise(spells))
    assert (3, True) in seen and {cores for cores, _ in seen} == {3}


def test_a_start_that_times_out_ends_with_a_message(monkeypatch):
    def init_in(*_, **__):  # as ray/_private/node.py raises it
        raise Exception("The current node timed out during startup. This could happen because")

    monkeypatch.setattr(private, "init_in", init_in)
    with (
        pytest.raises(qatune.SearchFailed, match=r"timed out during startup\).* busy"),
        local_ray(),
    ):
        pass


@pytest.mark.slow
def test_a_search_that_other_jobs_leave_no_room_says_so_and_gives_up(monkeypatch, tmp_path):
    with local_ray(cpus=1, gpus=0):
        import ray

        monkeypatch.setattr("cluster.backends.tune_searcher._MAX_WORKER_START_SECONDS", 1)
        ray.get(ray.util.placement_group([{"CPU": 1}]).ready())
        with pytest.raises(qatune.SearchFailed, match="other jobs leave no node 1 CPU"):
            qatune.search(tiny(resources={"node_wait": "3s"}), tmp_path / "run")


@pytest.mark.slow
def test_a_machine_without_memory_fails_no_config_and_ends_the_search(tmp_path):
    spec = spec_file(tmp_path, tiny(resources={"node_wait": "8s"}))
    variables = os.environ | {"RAY_memory_usage_threshold": "0.001"}
    line = command("search", spec, "--out", tmp_path / "run")
    done = subprocess.run(line, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "is out of memory. Mend" in done.stderr, done.stderr
    assert [trial.state for trial in qatune.load_run(tmp_path / "run").trials] == ["interrupted"]
    log = qatune.logs(tmp_path / "run", 0)
    assert "out of memory before it could start" in log and "memory users" not in log


@pytest.mark.slow
def test_workers_that_cannot_start_fail_no_config_and_end_the_search(tmp_path):
    with local_ray(cpus=1, gpus=0):
        from ray import tune

        class Unstartable(tune.Trainable):
            def setup(self, config, data):
                raise OSError(28, "No space left on device")

        backend, run = ray_backend(None, trainable=Unstartable), tmp_path / "run"
        with pytest.raises(qatune.SearchFailed, match=r"3 times in a row.*start a worker"):
            searches.start(load_spec(tiny()), open_folder(run), backend, qatune.Observer())
    assert [trial.state for trial in qatune.load_run(run).trials] == ["interrupted"]
    assert "No space left on device" in qatune.logs(run, 0)


# Only Tune's workers have this variable, so a node with this plugin passes its checks.
FULL_DISK = """
from ray._private.runtime_env.plugin import RuntimeEnvPlugin

class Plugin(RuntimeEnvPlugin):
    name = "env_vars"

    def modify_context(self, uris, runtime_env, context, logger):
        if "PL_DISABLE_FORK" in runtime_env["env_vars"]:
            raise OSError(28, "No space left on device")
"""


@pytest.mark.slow
def test_a_search_goes_on_without_a_node_on_which_ray_starts_no_worker(tmp_path):
    (tmp_path / "full_disk.py").write_text(FULL_DISK)
    plugins = {"RAY_RUNTIME_ENV_PLUGINS": '[{"class": "full_disk.Plugin"}]'}
    plugins |= {"RUNTIME_ENV_RETRY_TIMES": "1", "PYTHONPATH": str(tmp_path)}
    spec = spec_file(tmp_path, tiny(train={"lr": {"log": [1e-3, 1e-2]}}, search={"trials": 3}))
    with ray_cluster() as cluster:
        cluster.add_node()
        bad = cluster.add_node(**plugins)
        where = "--address", cluster.address, "--out", tmp_path / "run"
        said = run_command("search", spec, *where, env=os.environ | cluster.variables).stderr
    assert f"({bad}) cannot start a worker" in said
    assert_complete(qatune.load_run(tmp_path / "run"), 3)


def test_tune_outlives_a_new_worker_that_is_killed_for_memory(monkeypatch):
    """Tune asks a new worker for its address, and catches only `RayActorError` there."""
    import ray
    from ray.tune.experiment import Trial

    def get(_):
        raise ray.exceptions.OutOfMemoryError("1 worker(s) were killed")

    trial = Trial("stub", stub=True)
    monkeypatch.setattr(ray, "ObjectRef", str)
    monkeypatch.setattr(ray, "get", get)
    trial._default_result_or_future = "a future"
    with pytest.raises(ray.exceptions.OutOfMemoryError):
        assert trial.last_result
    with private.tune_tolerating_killed_workers():
        assert trial.last_result == {"trial_id": trial.trial_id}


def test_a_halted_search_with_no_node_ends_at_once(monkeypatch):
    """With no trial, Tune waits up to ten minutes for one, and does not ask its stopper."""
    from cluster.backends import tune_searcher

    monkeypatch.setattr(tune_searcher, "live_nodes", list)
    plan = make_plan(load_spec(tiny()))
    driver = SimpleNamespace(halted=True, error="", plan=plan, resize=lambda slots: None)
    searcher = tune_searcher.DriverSearcher(driver, "", None, None)
    assert searcher.suggest("a") == searcher.FINISHED


def test_the_driver_leaves_the_other_cores_to_the_trials(tmp_path):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def advance(trial):
        seen.update(blas_threads())
        return simulation.advance(trial)

    seen, simulation = set(), Simulation({"trials": 2})
    with threadpool_limits(2, "blas"):
        backend = Simulated(advance)
        searches.start(simulation.plan.spec, open_folder(tmp_path), backend, qatune.Observer())
        assert (seen, blas_threads()) == ({1}, {2})
