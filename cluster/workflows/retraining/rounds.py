"""Train a retraining's candidates, at one length or two, and select among them."""

from dataclasses import replace

from cluster.errors import SearchFailed
from cluster.logs import get_logger
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.workflows.retraining import averaging, length
from cluster.workflows.retraining.candidates import (
    Candidate,
    candidates,
    default_candidate,
)
from cluster.workflows.retraining.options import Options
from cluster.workflows.retraining.selection import Selection, choose
from cluster.workflows.retraining.trainings import Retrainer, Retraining
from qa_models.errors import InputError
from search_spaces.errors import SpecError
from search_spaces.overrides import Overrides, read_overrides

logger = get_logger(__name__)


def candidates_for(record: RunRecord, options: Options, changes: Overrides) -> list[Candidate]:
    others, final = _averageable(record, options, changes), options.final
    if not final:
        return candidates(record, options.top, options.seeds, changes, options.trial, others)
    if final.validates:  # it is one training, so not on folds
        carried = final.overrides() | {"data.folds": None}
        changes = [*read_overrides(carried), *read_overrides(changes)]
    # There is no time to train a reference only to compare with it.
    wanted = {final.trial, *(trial.number for trial in others)}
    found = candidates(record, 1, None, changes, final.trial, others)
    return [replace(each, reference=False) for each in found if each.trial in wanted]


def _averageable(record: RunRecord, options: Options, changes: Overrides) -> list[Trial]:
    """Weights are averaged only where the search has done the trainings as they are wanted."""
    is_plain = (options.top, options.seeds, options.trial) == (1, None, None)
    is_as_searched = all(key == "data.test" for key, _ in read_overrides(changes))
    found = averaging.averageable(record) if is_plain and is_as_searched else []
    if final := options.final:
        is_winner = (winner := record.winner()) and winner.number == final.trial
        return found[: final.max_averaged - 1] if is_winner and not final.examples else []
    return found


def select_length(
    record: RunRecord,
    retrainer: Retrainer,
    selected: list[Candidate],
    changes: Overrides,
    options: Options,
) -> tuple[Retraining, list[Selection]]:
    """Select at the length that is asked for and, if that does worse, at the search's too.

    Returns the selections that succeeded, best first.
    """
    final, winner = options.final, record.winner()
    if final and winner and options.trial is None:
        final = final.model_copy(update={"trial": winner.number})
    as_searched = replace(options, final=final and final.as_searched())
    cores = read_overrides(final.cores() if final else {})  # for which the scoring was timed
    try:
        trained, longer = _select(record, retrainer, selected, changes, options)
    except SearchFailed as error:
        if not (final and final.validates):
            raise
        logger.warning(f"The search's own training is taken, since the longer one failed: {error}")
        selected = candidates_for(record, as_searched, [*cores, *read_overrides(changes)])
        trained, shorter = _select(record, retrainer, selected, changes, as_searched)
        return trained, [shorter]
    if options.trial is not None or not length.may_be_too_long(record, trained.plan, longer):
        return trained, [longer]
    logger.info("It scores lower than in the search, so the search's length is tried too.")
    try:
        changes = length.without_length(changes)
        selected = candidates_for(record, as_searched, [*cores, *read_overrides(changes)])
        trained, shorter = _select(record, retrainer, selected, changes, as_searched)
    except (InputError, SearchFailed, SpecError) as error:
        logger.warning(f"The longer training is kept, since the other is not possible: {error}")
        return retrainer.train(longer.needed), [longer]
    return trained, sorted([longer, shorter], key=lambda each: -length.quality(record, each))


def _select(
    record: RunRecord,
    retrainer: Retrainer,
    selected: list[Candidate],
    changes: Overrides,
    options: Options,
) -> tuple[Retraining, Selection]:
    """Train the candidates and choose one. A spec with no reference gets the default config too."""
    default = _default(record, selected, changes) if options.baseline else None
    added = [default] if default and default.trial is None else []
    if added and not retrainer.trainings:
        logger.info(
            f"One more training is added: {added[0].spec.single().model.name} with qatune's "
            "defaults for what was searched, to show what the search has gained. "
            "--no-baseline (in Python, baseline=False) leaves it out."
        )
    trained = retrainer.train(selected + added)
    selection = choose(record, selected, default, options.trial is not None)
    by_trial = {each.trial: each for each in selected if each.completed}
    numbers = [trial.number for trial in _averageable(record, options, changes)]
    others = [by_trial[n] for n in numbers if n in by_trial and selection.winner is selected[0]]
    return trained, averaging.with_average(record, trained, selection, others)


def _default(record: RunRecord, selected: list[Candidate], changes: Overrides) -> Candidate | None:
    if any(each.reference for each in selected):
        return None
    try:
        default = default_candidate(record, selected, changes)
        default.spec.audit(record.info.data["train_questions"])
    except SpecError as error:
        logger.warning(f"The winner cannot be compared with {error} Name a search.reference.")
        return None
    return default
