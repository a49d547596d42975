"""Create the record of a new run."""

from datetime import UTC, datetime
from typing import Any

from cluster import versions
from cluster.run.record import RunInfo, RunRecord
from cluster.spec.data_defaults import DataDefaults
from cluster.spec.plan import Plan
from cluster.spec.spec import Spec
from qa_models.errors import InputError
from trainables.storage import Folder, LocalFolder


def refuse_existing(folder: Folder) -> None:
    try:
        is_run, names = folder.has("run.json"), folder.names()
    except OSError as error:
        raise InputError(f"{folder}: cannot be reached ({error.strerror}).") from None
    if is_run or names == ["run.backup.json"]:
        raise InputError(
            f"{folder}: holds a run already, and a run is never overwritten. Continue it with "
            "`qatune resume`, or choose another --out."
        )
    if names or (isinstance(folder, LocalFolder) and folder.path.is_file()):
        raise InputError(f"{folder}: exists and is not an empty folder. Choose another --out.")


def new_record(spec: Spec, folder: Folder) -> RunRecord:
    info = RunInfo(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        spec=spec.plain(),
        given=adjustable_settings(spec.plain()),
        searched=spec.space.searched_keys(),
        versions=versions.recorded(),
    )
    return RunRecord(folder, info, [])


def adjustable_settings(plain: dict[str, Any]) -> dict[str, Any]:
    """The settings of a plain spec outside its data and search space, by their `--set` key."""
    flat = {f"{part}.{k}": v for part in ("search", "resources") for k, v in plain[part].items()}
    return flat | {"name": plain.get("name"), "retrain": plain.get("retrain")}


def add_plan(record: RunRecord, plan: Plan) -> None:
    """Record the rungs, fingerprints and data summary, which need the data to have been read."""
    hidden = ("fingerprints", "vectors_entry")
    record.info.data = {key: value for key, value in plan.data.summary.items() if key not in hidden}
    record.info.data["tokenizers"] = len(plan.spec.tokenizers())
    record.info.data["needs"] = (plan.spec.needs or DataDefaults()).model_dump()
    if any(fixed := plan.spec.space.fixed_values()):
        record.info.data["fixed"] = fixed
        record.info.searched = plan.spec.space.searched_keys()
    record.info.rungs, record.info.fingerprints = plan.rungs, plan.fingerprints
