"""Before any training, score the base models that already answer, and drop the hopeless."""

from collections.abc import Callable

import numpy as np

from cluster.backends.backend import Backend
from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.objective import SCORE_UNITS
from cluster.run.paired import least_lead
from cluster.run.record import Untuned
from cluster.search.limits import shapes_of
from cluster.spec.data_defaults import has_long_documents
from cluster.spec.plan import Plan
from qa_models.data.batching.corpus import Corpus
from qa_models.data.examples.questions import Question
from qa_models.dataset.prepared import PreparedData
from qa_models.inference.answers import Prediction, f1_by_question, summarise
from qa_models.readers.encoders import missing_head
from search_spaces.space import Config
from trainables.state.config import TrialConfig
from trainables.worker.scoring import untuned_answers

logger = get_logger(__name__)


def untuned_config(config: TrialConfig, data: PreparedData) -> Config | None:
    """The config of a trial's base model, or None if that cannot answer questions as it is."""
    if config.train.init_from:
        return config.flat()
    start = PreparedData(data.folder, config.start).base_model_folder
    if start and not missing_head(start, config.start):
        return config.flat() | {"model.blocks": None}
    return None


def untuned_predictions(
    plan: Plan, backend: Backend, configs: list[Config], questions: list[Question]
) -> list[list[Prediction]]:
    starts = {TrialConfig.from_flat(config).start for config in configs}
    jobs = [plan.job(config, backend.data(plan)) for config in configs]
    return backend.map(untuned_answers, plan, jobs, tokenised(plan, starts, questions), questions)


def tokenised(plan: Plan, starts: set[str], questions: list[Question]) -> dict[str, Corpus]:
    return {s: Corpus.of(questions, PreparedData(plan.data.folder, s).vocabulary()) for s in starts}


def score_untuned(
    plan: Plan, backend: Backend, allows: Callable[[TrialConfig], bool]
) -> dict[str, Untuned]:
    """The scores by base model, best first. `allows` says which configs keep `search.limits`."""
    if not (configs := _answering_models(plan, allows)):
        return {}
    validation = plan.data.validation_of_all_folds()
    # Reading a long document takes many times as long as training on it.
    takes_more = len(configs) > 1 and not has_long_documents(plan.data)
    questions = validation + (plan.data.train_sample() if takes_more else [])
    if not (predictions := _of_those_that_work(plan, backend, configs, questions)):
        return {}
    f1 = {name: f1_by_question(questions, each) for name, each in predictions.items()}
    hopeless, scores = _hopeless(plan, f1), {}
    for name in sorted(f1, key=lambda name: -f1[name].mean()):
        validated = summarise(validation, predictions[name][: len(validation)])
        scores[name] = Untuned(
            em=validated["em"],
            f1=validated["f1"],
            sample_f1=f1[name].mean(),
            sample_questions=len(questions),
            dropped=name in hopeless,
        )
        logger.info(_sentence(name, scores[name], len(validation)))
    return scores


def _of_those_that_work(
    plan: Plan, backend: Backend, configs: dict[str, Config], questions: list[Question]
) -> dict[str, list[Prediction]]:
    """All at once or, if that fails, one by one."""
    try:
        found = untuned_predictions(plan, backend, list(configs.values()), questions)
        return dict(zip(configs, found, strict=True))
    except SearchFailed as error:
        if len(configs) == 1:  # if its trials fail too, they will say more
            logger.warning(f"{', '.join(configs)} could not be scored untuned: {error}")
            return {}
    working: dict[str, list[Prediction]] = {}
    for name, config in configs.items():
        working |= _of_those_that_work(plan, backend, {name: config}, questions)
    return working


def _answering_models(plan: Plan, allows: Callable[[TrialConfig], bool]) -> dict[str, Config]:
    """For each base model that can answer as it is, a config with the spec's widest window."""
    shapes = shapes_of(plan).values() if plan.spec.starts() else ()
    allowed = sorted(filter(allows, map(plan.spec.typed, shapes)), key=lambda c: c.model.window)
    by_start = {config.start: config for config in allowed if config.start}
    found = {start: untuned_config(by_start[start], plan.data) for start in sorted(by_start)}
    return {start: config for start, config in found.items() if config}


def _hopeless(plan: Plan, f1: dict[str, np.ndarray]) -> set[str]:
    """Those that are surely behind the best by a gap that matters, and that a choice can lose.

    Only the guided sampler drops any: a grid, for one, is there to try everything.
    """
    if plan.sampler or plan.spec.search.sampler != "guided":
        return set()
    best = max(f1.values(), key=np.mean)
    behind = {name for name in f1 if least_lead(best, f1[name]) > SCORE_UNITS["f1"]}
    return behind - plan.spec.without_starts(behind).searched_starts()


def _sentence(name: str, scores: Untuned, validation_questions: int) -> str:
    text = f"Untuned, {name} scores {scores.f1:.1f} F1 on validation"
    if scores.sample_questions > validation_questions:
        text += f", and {scores.sample_f1:.1f} on {scores.sample_questions:,} of your questions"
    return text + (
        ". That is far behind the best, so it is not trained." if scores.dropped else "."
    )
