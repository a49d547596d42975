"""A spec together with its data: the rungs, the budget and whatever the user should know first."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cluster.spec.data_defaults import DataDefaults, has_long_documents
from cluster.spec.equivalence import Equivalence
from cluster.spec.lengths import length_notes, readers_by_start, validation_windows
from cluster.spec.no_effect import without_no_effect
from cluster.spec.settings import Slot, show_duration
from cluster.spec.spec import Spec
from qa_models.data.examples.questions import Question
from qa_models.dataset.prepared import PreparedData, prepare
from qa_models.errors import InputError
from qa_models.reader import WORDS
from qa_models.scoring.scoring_set import ScoringSet, left_out_sentences
from qa_models.scoring.seen import Seen
from search_spaces.display import show_exactly
from search_spaces.space import Config, random_chooser
from trainables.state.config import TrialConfig
from trainables.worker.jobs import Job

# No early rung lies past this share of a trial, since stopping there would save little.
_LAST_RUNG_SHARE = 0.75
MAX_SAMPLES = 10_000


@dataclass(frozen=True)
class Smoke:
    """What `check --smoke` measured."""

    # For each kind of node and model: node, config, device, parameters, peak_memory_mb,
    # peak_gpu_mb, batch_parts, examples_per_second and trial_seconds.
    tries: list[dict[str, Any]]
    slots: int
    search_seconds: float | None  # if all trials were the slowest tried; None if nothing was
    # Under `gpus: auto`, for each kind of node: node, cpus, gpus, processes and reason.
    packings: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    spec: Spec
    data: PreparedData
    rungs: list[int]  # in examples; the last is the longest trial's whole length
    fingerprints: dict[str, str]
    notes: list[str]
    smoke: Smoke | None = None
    outlook: str = ""  # how the budget is expected to be spent; only `check` works that out
    chosen: Seen = field(default_factory=Seen)  # by the search that is being retrained
    sampler: Any = None  # a caller's Optuna sampler, in place of `search.sampler`
    prior: Path | None = None  # of the score model, in place of the shipped one; for benchmarks
    test_questions: int = 0
    deadline: float | None = None  # as `Job.deadline`
    others: tuple[Spec, ...] = ()  # whose configs a retraining trains too

    def __repr__(self) -> str:
        lines = [f"{label}: {text}" for label, text in self.describe().items()]
        return "\n".join([*lines, *(f"note: {note}" for note in self.notes)])

    @property
    def epochs(self) -> float:
        return self.rungs[-1] / len(self.data.train) / self.spec.length().windows_per_question

    @property
    def trainings_per_trial(self) -> int:
        return self.spec.search.seeds * self.data.folds

    def seen(self, start: str) -> Seen:
        """The questions that train and choose a model that begins with `start`."""
        return self.data.seen(start) | self.chosen

    def test_set(self) -> ScoringSet | None:
        """Read the test questions that no model of this plan has seen."""
        if not self.spec.data.test:
            return None
        return self.spec.data.test_set(_seen_by_any(self.data, self.chosen))[0]

    def question_counts(self, test: ScoringSet | None) -> dict[str, Any]:
        """What a result says of the questions that its scores leave out."""
        tested = test.counts() if test else None
        counts = {"validation": self.data.summary["validation_counts"], "test": tested}
        note = " ".join(left_out_sentences(tested, "test")) or None
        return {"question_counts": counts, "test_note": note}

    def resolve(self, config: Config) -> TrialConfig | None:
        """The typed config, if it is valid."""
        problem = self.spec.problem(config, len(self.data.train))
        return None if problem else self.spec.typed(config)

    def identity(self, config: TrialConfig) -> tuple[tuple[str, Any], ...]:
        """Equal for two configs that give the same weights and validation scores on this data."""
        return self._equivalence.identity(config)

    @cached_property
    def _equivalence(self) -> Equivalence:
        return Equivalence(self.data, self.spec.resources)

    def job(self, config: Config, data: str, slot: Slot | None = None) -> Job:
        """What a worker needs to train a config: paths, never data."""
        slot = slot or self.spec.resources.slot
        return Job(
            config=config,
            data=data,
            rungs=self.rungs,
            threads=slot.threads,
            gpus=slot.gpus,
            processes=slot.processes,
            deadline=self.deadline,
            trains_on_validation=self.spec.data.train_on_validation,
        )

    def sample(self, count: int, fixed: Config | None = None) -> list[Config]:
        """Random valid configs with every default filled in; fewer if the space has no more."""
        if count > MAX_SAMPLES:
            raise InputError(f"--sample {count}: is over the limit of {MAX_SAMPLES:,}.")
        choose = random_chooser(random.Random(self.spec.search.seed))
        found: dict[Any, Config] = {}
        misses = 0
        while len(found) < count and misses < 2000:
            config = self.resolve(self.spec.space.draw(choose, fixed))
            fresh = config is not None and self.identity(config) not in found
            misses = 0 if fresh else misses + 1
            if config and fresh:
                found[self.identity(config)] = config.flat()
        return list(found.values())

    def describe(self) -> dict[str, str]:
        """The plan as labelled lines."""
        spec, summary, search = self.spec, self.data.summary, self.spec.search
        budget = [f"{search.trials} trials"] if search.trials else []
        budget += [show_duration(search.time)] if search.time else []
        vectors = f"{summary['vectors']:,} of width {summary['vector_width']}, {spec.data.vectors}"
        lengths = {spec.length(min).total_examples(len(self.data.train)), self.rungs[-1]}
        length = " to ".join(f"{examples:,}" for examples in sorted(lengths))
        counts = {"seeds": search.seeds, "folds": self.data.folds}
        repeats = " and ".join(f"{count} {name}" for name, count in counts.items() if count > 1)
        seeds = f" for each of {repeats}," if repeats else ""
        folds = f", in {self.data.folds} folds" if self.data.folds > 1 else ""
        limits = ", ".join(f"{key} {value:,}" for key, value in search.limits if value)
        held = str(spec.resources.slot)
        if spec.resources.measures_gpus:
            held = f"{spec.resources.cpus:g} CPU, and as much of the GPUs as measures best"
        lines = {
            "name": spec.name,
            "train": f"{summary['train_questions']:,} questions, {spec.data.name('train')}",
            "validation": f"{summary['validation_questions']:,} questions{folds}",
            "scored by": f"the rules of {summary['rule']}",
            "test": spec.data.name("test"),
            "vectors": vectors if spec.data.vectors else "none",
            **({"starts from": ", ".join(summary["starts"])} if summary["starts"] else {}),
            "chance loss": f"{summary['chance_loss']:.2f}",
            **self._lengths(),
            "a trial": f"{length} examples{seeds} on {held}",
            "rungs": ", ".join(f"{rung:,}" for rung in self.rungs) + " examples",
            "search": f"{search.sampler} sampler, {search.scheduler} scheduler, by {search.metric}",
            "budget": " or ".join(budget) or "the whole grid",
            **({"limits": limits} if limits else {}),
            **({"plan": self.outlook} if self.outlook else {}),
            **({"learns from": ", ".join(search.learn_from)} if search.learn_from else {}),
        }
        for key in spec.space.searched_keys():
            lines[key] = self._domains(key)
        return lines

    def _lengths(self) -> dict[str, str]:
        spec, longest = self.spec, []
        for models in readers_by_start(spec).values():
            unit = "words" if models[0].tokenizer == WORDS else "tokens"
            longest += [f"{n} {unit}" for n in sorted({model.max_answer for model in models})]
        lines = {"answers": f"up to {' or '.join(dict.fromkeys(longest))}"}
        if has_long_documents(self.data):
            windows = spec.length().windows_per_question * len(self.data.train)
            lines["windows"] = (
                f"{windows:,} are trained on in an epoch, and "
                f"{validation_windows(spec, self.data):,} are read in a validation"
            )
        return lines

    def _domains(self, key: str) -> str:
        variants = [variant for variant in self.spec.space.variants if key in variant.leaves]
        everywhere = len(variants) == len(self.spec.space.variants)
        alike = len({variant.leaves[key].domain for variant in variants}) == 1
        texts = []
        for variant in variants:
            leaf, name = variant.leaves[key], variant.leaves["model.name"]
            if leaf.written:  # it is not searched in this variant, as a note says
                continue
            text = str(leaf.value) if leaf.searched else show_exactly(leaf.value)
            owned = key.startswith("model.") and leaf is not name and not (everywhere and alike)
            texts.append(f"{text} for {name.value}" if owned else text)
        return "; ".join(dict.fromkeys(texts))


def make_plan(spec: Spec, others: Sequence[Spec] = (), chosen: Seen | None = None) -> Plan:
    """Prepare the data, for the configs of `others` too, and make the checks that need it."""
    fingerprints, test, notes = {}, list[Question](), list[str]()
    if spec.data.test:
        fingerprints["test"] = spec.data.fingerprint("test")
    data = prepare(
        spec.data, sorted({start for each in (spec, *others) for start in each.starts()})
    )
    chosen = chosen or Seen()
    if spec.data.test:
        # Read only so that its faults are told now, and not after the search.
        kept, notes = spec.data.test_set(_seen_by_any(data, chosen))
        test = kept.questions
    notes = [*spec.notes, *notes, *chosen.notes]
    is_resumed = spec.needs is not None
    spec = replace(spec, needs=spec.needs or DataDefaults.of(data))
    notes += data.summary["notes"] + data.overlap(test, "test") + spec.audit(len(data.train))
    spec, no_effect = without_no_effect(spec, data, keep_space=is_resumed)
    notes += no_effect
    rungs = plan_rungs(spec, len(data.train))
    notes += length_notes(spec, data, test, rungs)
    fingerprints = data.summary["fingerprints"] | fingerprints
    plan = Plan(spec, data, rungs, fingerprints, notes, chosen=chosen, test_questions=len(test))
    return replace(plan, others=tuple(others))


def _seen_by_any(data: PreparedData, chosen: Seen) -> Seen:
    """Models that are compared are scored on the same questions."""
    for start in ("", *data.summary["starts"]):
        chosen |= data.seen(start)
    return chosen


def plan_rungs(spec: Spec, train_questions: int) -> list[int]:
    """Early rungs are the same for every trial, so they are set by the shortest."""
    search, length = spec.search, spec.length(min)
    total = length.total_examples(train_questions)
    # Scores on trained questions would say nothing. And folds that wait for each other at a rung
    # keep their optimisers in memory, which for an encoder is a gigabyte or more each.
    has_large_folds = spec.data.folds and spec.tokenizers() != {WORDS} and search.grace is None
    if spec.data.train_on_validation or has_large_folds:
        return [spec.length().total_examples(train_questions)]
    if search.grace is None:
        rung = total / search.reduction**2  # an earlier one mostly rewards a short warm-up
    elif search.grace < 1:
        rung = total * search.grace
    else:
        epoch = train_questions * length.windows_per_question
        unit = length.batch_size if length.steps else 1 if length.examples else epoch
        rung = search.grace * unit
        if rung > total:
            raise spec.place("search.grace").error(
                f"search.grace of {search.grace:g} is longer than a trial. Give it in the unit of "
                "the trial's length, or as a share below 1."
            )
    rungs = {spec.length().total_examples(train_questions)}
    while rung <= _LAST_RUNG_SHARE * total:
        rungs.add(max(1, round(rung)))
        rung *= search.reduction
    return sorted(rungs)
