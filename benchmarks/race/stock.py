"""The search that a user would write: Ray's own classes around the textbook training loop."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.support.textbook import textbook_reader, textbook_steps
from cluster.ray_runtime.local_ray import local_ray
from cluster.search.optuna_bridge import suggest
from cluster.spec.plan import Plan
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import answer_all, summarise
from search_spaces.space import Space
from trainables.state.config import TrialConfig
from trainables.system.environment import environment
from trainables.training.train_step import initial_reader

# Steps between reports. Tune looks at its time budget only when a trial reports.
_PIECE = 10
_NO_LOGS = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "RAY_AIR_NEW_OUTPUT": "0"}


class Mark(NamedTuple):
    """One validation's F1, and when it came."""

    seconds: float  # since the search was started
    examples: int  # that all trials together had been trained on
    f1: float
    config: dict[str, Any] | None = None


def _define(space: Space, trial: Any) -> dict[str, Any]:
    return {"flat": space.draw(partial(suggest, trial))}


def _train(given: dict[str, Any], folder: Path, rungs: list[int]) -> None:
    from ray import tune

    torch.set_num_threads(1)
    config, data = TrialConfig.from_flat(given["flat"]), PreparedData(folder)
    torch.manual_seed(config.train.seed)
    reader, questions = textbook_reader(initial_reader(config, data)), data.validation_questions
    steps, done, size = textbook_steps(reader, config, data.train), 0, config.train.batch_size
    # Between rungs it repeats its last score, which the scheduler has already judged.
    scores = {"f1": 0.0, "rung": 0}
    for rung in rungs:
        while done < (last := config.train.steps_for(rung)):
            reader.train()
            done += len(list(islice(steps, min(_PIECE, last - done))))
            if done == last:
                answers = answer_all(reader, config.model, data.validation, questions)
                scores = {"f1": summarise(questions, answers)["f1"], "rung": rung}
            tune.report(scores | {"examples": done * size})


def stock_search(
    plan: Plan, seed: int, seconds: float, workers: int, train: Callable[..., None] = _train
) -> list[Mark]:
    began, marks, examples, seen = time.monotonic(), [], {}, set()
    with local_ray(), environment(_NO_LOGS), tempfile.TemporaryDirectory() as scratch:
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        class Marker(tune.Callback):
            def on_trial_result(
                self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
            ) -> None:
                examples[trial.trial_id] = result["examples"]
                if result["rung"] and (trial.trial_id, result["rung"]) not in seen:
                    seen.add((trial.trial_id, result["rung"]))
                    now = time.monotonic() - began
                    so_far, config = sum(examples.values()), trial.config["flat"]
                    marks.append(Mark(now, so_far, result["f1"], config))

        # The scheduler puts its rungs at whole multiples of the first.
        first, factor = plan.rungs[0] - 1, plan.spec.search.reduction
        tune.Tuner(
            tune.with_parameters(train, folder=plan.data.folder, rungs=plan.rungs),
            tune_config=tune.TuneConfig(
                metric="f1",
                mode="max",
                search_alg=OptunaSearch(partial(_define, plan.spec.space), "f1", "max", seed=seed),
                scheduler=ASHAScheduler("rung", None, None, plan.rungs[-1], first, factor),
                num_samples=-1,
                max_concurrent_trials=workers,
                time_budget_s=seconds,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[Marker()]),
        ).fit()
    return [mark for mark in marks if mark.seconds <= seconds]
