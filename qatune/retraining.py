"""`retrain`: train the leaders again, pick by validation, and only then score on test."""

import json
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import count
from statistics import fmean, stdev
from typing import Any

import numpy as np

from cluster import inputs, jobs_api, searching, sites, submitting
from cluster.errors import SearchFailed
from cluster.joining import is_jobs_address
from cluster.observer import Observer
from cluster.record import RunRecord
from cluster.retraining import Candidate, Retraining, candidates, retraining
from qa_models.answering import Prediction, summarise
from qa_models.data.corpus import Corpus
from qa_models.data.prepared import PreparedData
from qa_models.data.questions import Question
from qa_models.data.sources import read_scorable
from qa_models.metrics import score_answer
from qatune.analysis import luck
from qatune.analysis.breakdown import breakdown
from qatune.analysis.verdicts import retraining_sentences
from qatune.model_folder import plain_history, write_model
from qatune.training import Scores
from search_spaces.overrides import Overrides, read_overrides
from trainables.config import TrialConfig
from trainables.jobs import answers
from trainables.storage import Folder, Location


@dataclass(frozen=True)
class RetrainResult:
    folder: Location
    details: dict[str, Any]  # as in the folder's result.json

    @property
    def validation(self) -> Scores:
        """`em`, `f1` and `loss`, as means over the winner's seeds."""
        return self.details["validation"]

    @property
    def test(self) -> Scores | None:
        return self.details["test"]

    def sentences(self) -> list[str]:
        return retraining_sentences(self.details)


def retrain(
    run: Location,
    overrides: Overrides = (),
    *,
    top: int = 1,
    seeds: int | None = None,
    address: str | None = None,
    observer: Observer | None = None,
) -> RetrainResult | None:
    """Train the `top` trials on `seeds` fresh seeds each, and write the best to `RUN/best`.

    It goes on from its checkpoints if it was interrupted. An earlier `best` is kept as `best-1`,
    `best-2` and so on. With the address of a Jobs API it submits the work, and returns None.
    """
    record, overrides = RunRecord.open(run), read_overrides(overrides)
    entrants = candidates(record, top, seeds, overrides)
    if address and is_jobs_address(address):
        _submit(record, address, top, seeds, overrides)
        return None
    submitting.take_back(record.folder, "retrain")
    site = _site(address, entrants)
    with retraining(record, entrants, overrides, site, observer or Observer()) as trained:
        return _conclude(record, trained)


def _submit(
    record: RunRecord, address: str, top: int, seeds: int | None, overrides: Overrides
) -> None:
    submitting.refuse_other_data(overrides)
    submitting.refuse_active_job(record.folder)
    jobs_api.check_cluster(address)
    submitting.ship_if_local(record, searching.stored_spec(record))
    arguments = [f"--top={top}", *[f"--seeds={seeds}"] * (seeds is not None)]
    arguments += [f"--set={k}={json.dumps(node.plain())}" for k, node in read_overrides(overrides)]
    jobs_api.send(address, record.folder, "retrain", arguments)


def _site(address: str | None, entrants: list[Candidate]) -> sites.Site:
    """Without an address, Ray is worth starting only if trainings can run side by side."""
    several = sum(len(each.trainings) for each in entrants) > 1
    if address or (several and sites.local_slots(entrants[0].spec) > 1 and find_spec("ray")):
        return sites.ray_site(address)
    return sites.Site()


def _conclude(run: RunRecord, trained: Retraining) -> RetrainResult:
    plan, metric = trained.plan, run.info.spec["search"]["metric"]
    ranked = sorted(trained.candidates, key=lambda each: each.merit(metric))
    leaders = [each for each in ranked if each.leader and each.completed]
    if not leaders:
        raise SearchFailed(f"{run.folder}: {trained.candidates[0].trainings[0].reason}")
    winner = leaders[0]
    references = [each for each in ranked if each.reference and each.completed]
    others = {"runner-up": leaders[1:], "reference": [e for e in references if e is not winner]}
    rivals = {role: found[0] for role, found in others.items() if found}
    sign = 1 if metric == "loss" else -1
    kept = min(winner.completed, key=lambda each: sign * getattr(each.evaluations[-1], metric))

    # Everything is chosen. Only now is the test data scored.
    test = plan.spec.data.test
    questions = read_scorable(test)[0] if test else plan.data.validation_questions
    scored = {t.number: t for each in (winner, *rivals.values()) for t in each.completed}
    jobs = [trained.job(training) for training in scored.values()]
    corpora = {
        start: Corpus.of(questions, PreparedData(plan.data.folder, start).vocabulary())
        for start in {TrialConfig.from_flat(job.config).start for job in jobs}
    }
    found = trained.site.map(answers, plan, jobs, corpora, questions)
    predictions = dict(zip(scored, found, strict=True))

    scores = [summarise(questions, predictions[each.number]) for each in winner.completed]
    details = kept.summary() | {
        "trial": winner.trial,
        "seed": kept.config["train.seed"],
        "seeds": [each.config["train.seed"] for each in winner.completed],
        "validation": _candidate(winner)["validation"],
        "test": _means(scores) if test else None,
        "scored_on": "test" if test else "validation",
        "by_seed": scores,
        "spread": {k: stdev(s[k] for s in scores) for k in ("em", "f1")} if scores[1:] else None,
        **_luck(winner, rivals, questions, predictions),
        "candidates": [_candidate(each) for each in ranked],
    }
    job = trained.job(kept).model_copy(update={"data": str(plan.data.folder), "gpus": 0})
    training = job.finished(None)
    documents = {
        "history": plain_history(training.history),
        "breakdown": breakdown(questions, predictions[kept.number]),
        "result": details,
    }
    best = _make_room(run.folder)
    # A submitted run trains on copies in a node's cache, and its spec should name the originals.
    copies, given = inputs.shipped(run.folder), run.info.spec["data"]
    originals = {k: given[k] for k, v in plan.spec.data if copies.get(f"data.{k}", ...) == v}
    spec = replace(winner.spec, data=plan.spec.data.model_copy(update=originals))
    findings = retraining_sentences(details)
    write_model(best, training.model(), spec, training.config, documents, findings)
    return RetrainResult(best.location, details)


def _luck(
    winner: Candidate,
    rivals: dict[str, Candidate],
    questions: list[Question],
    predictions: dict[int, list[Prediction]],
) -> dict[str, Any]:
    def by_question(candidate: Candidate) -> np.ndarray:
        """`[seeds, questions, (em, f1)]`"""
        seeds = [zip(questions, predictions[t.number], strict=True) for t in candidate.completed]
        return 100 * np.array([[score_answer(q, p.answer) for q, p in seed] for seed in seeds])

    articles = [question.title or question.context for question in questions]
    if len(set(articles)) < 2:
        articles = [question.id for question in questions]
    ours = by_question(winner)
    return {
        "interval": {k: luck.interval(ours[..., n], articles) for n, k in enumerate(("em", "f1"))},
        "comparisons": [
            {"against": role, "trial": rival.trial}
            | luck.compare(ours[..., 1], by_question(rival)[..., 1], articles)
            for role, rival in rivals.items()
        ],
    }


def _candidate(candidate: Candidate) -> dict[str, Any]:
    scores = [each.evaluations[-1].scores() for each in candidate.completed]
    return {
        "trial": candidate.trial,
        "reference": candidate.reference,
        "validation": _means(scores) if scores else None,
        "by_seed": scores,
        "broken": [each.reason for each in candidate.trainings if each.state != "completed"],
    }


def _means(scores: list[Scores]) -> Scores:
    return {name: fmean(each[name] for each in scores) for name in scores[0]}


def _make_room(run: Folder) -> Folder:
    best = run / "best"
    if best.has("model.json"):
        best.copy_to(run / next(f"best-{n}" for n in count(1) if not run.has(f"best-{n}")))
        (best / "model.json").delete()  # so that a half-replaced folder is never taken for a model
        for name in best.names():
            (best / name).delete()
    return best
