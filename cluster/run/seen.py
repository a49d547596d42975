"""Store the validation questions that a search used, so that test scores can leave them out."""

from contextlib import suppress

from cluster.run.record import RunRecord
from cluster.run.upgrade.seen import reconstruct_chosen
from cluster.spec.plan import Plan
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from qa_models.scoring.seen import SEEN_FILE, Seen


def save_chosen(record: RunRecord, plan: Plan) -> None:
    """Write the validation questions of this run, and of those it builds on, to `seen.json`.

    They are stored because a retraining may be given other data.
    """
    search, seen = plan.spec.search, Seen(chosen=plan.data.seen().chosen)
    for location in filter(None, (search.start_from, *search.learn_from)):
        with suppress(InputError):  # a submitted run may not reach those that it learns from
            seen |= read_chosen(RunRecord.open(location), plan.spec.data)
    record.folder.write(SEEN_FILE, seen.to_json())


def read_chosen(record: RunRecord, data: DataConfig) -> Seen:
    """The validation questions that the run selected by. `data` is what is trained on now."""
    if record.folder.has(SEEN_FILE):
        return Seen.from_json(record.folder.read(SEEN_FILE), record.folder / SEEN_FILE)
    return reconstruct_chosen(record.folder, record.info.spec["data"], data)
