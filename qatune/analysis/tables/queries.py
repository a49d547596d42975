"""From a request (view, keys, rung, filters, order) to a table, of one run or of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cluster.run.best import read_best
from cluster.run.record import RunInfo, RunRecord
from cluster.run.trial import Trial
from cluster.run.upgrade.records import version1_reading
from qa_models.errors import InputError
from qatune.analysis import selection
from qatune.analysis.stats.evidence import Evidence
from qatune.analysis.stats.seeds import spread_columns
from qatune.analysis.table import Row, Table
from qatune.analysis.tables import marginals, views
from search_spaces.errors import suggest


@dataclass(frozen=True)
class Query:
    """The options of `qatune table`."""

    view: str | None = None
    by: str | Sequence[str] = ()
    rung: int | str | None = None
    where: str | Sequence[str] = ()
    sort: str | None = None
    top: int | None = None
    at_best: str | None = None


def table(records: Sequence[RunRecord], query: Query) -> Table:
    """Build the table that a query asks for.

    Several runs get a row each. With a view or keys, their tables follow one another.
    """
    if query.top is not None and query.top < 1:
        raise InputError(f"--top {query.top}: must be at least 1.")
    if query.at_best and not query.by:
        raise InputError("--at-best needs --by, as in --by warmup --at-best lr.")
    if len(records) == 1:
        return _table_of_run(records[0], query)
    if not (query.view or query.by):
        if query.where or query.rung:
            raise InputError("--where and --rung choose trials. Add --view trials, or --by.")
        return _sort_and_limit(_comparison(records), query)
    tables = dict(
        zip(_names(records), (_table_of_run(record, query) for record in records), strict=True)
    )
    rows = [{"run": name} | row for name, each in tables.items() for row in each.rows]
    shown = [key for each in tables.values() for key in each.columns]
    leading = ["run", "rung"] if any("rung" in row for row in rows) else ["run"]
    columns = list(dict.fromkeys([*leading, *shown]))
    notes = [f"{name}: {' '.join([each.title, *each.notes])}" for name, each in tables.items()]
    return Table("Runs, one after another.", rows, columns, notes + _cautions(records))


def _table_of_run(record: RunRecord, query: Query) -> Table:
    info, trials = record.info, record.info.ranked(record.trials)
    settings = [*info.searched, *(key for trial in trials[:200] for key in trial.config)]
    known = views.TRIAL_COLUMNS + views.OTHER_COLUMNS + settings
    rung = None if query.rung is None else selection.rung_index(query.rung, info.rungs)
    by_score = False
    for expression in [query.where] if isinstance(query.where, str) else query.where:
        key, holds = selection.condition(expression, known)
        if (
            key in selection.SCORES
            and rung is None
            and (query.by or query.view not in (None, "trials", "proposers"))
        ):
            raise InputError(f"--where {expression}: say with --rung which rung's score is meant.")
        by_score = by_score or key in (*selection.SCORES, "state", "rung")
        trials = [trial for trial in trials if holds(views.trial_row(trial, rung))]
    found = _build(info, trials, query, rung, settings)
    if by_score and (query.by or query.view == "importance"):
        caution = "--where chose these trials by how they did, so the intervals do not hold."
        found.shown.notes.append(caution)
    if query.view != "failures":  # the only view without scores
        found.shown.notes.append(f"Scores follow the rules of {info.rule}.")
        found = replace(found, rows=[row | {"rule": info.rule} for row in found.rows])
    return _sort_and_limit(found, query)


def _build(
    info: RunInfo, trials: list[Trial], query: Query, rung: int | None, settings: list[str]
) -> Table:
    if query.by:
        names = query.by.split(",") if isinstance(query.by, str) else query.by
        keys = [selection.full_key(name, settings) for name in names]
        if query.view or len(keys) > 2 or len(set(keys)) < len(keys):
            raise InputError("--by takes one key or two different ones, and no --view.")
        if not query.at_best:
            return marginals.by_keys(Evidence(info, trials, keys), keys, rung)
        tuned = selection.full_key(query.at_best, settings)
        if len(keys) > 1 or tuned in keys:
            raise InputError("--at-best takes one setting, and --by one other.")
        evidence = Evidence(info, trials, [*keys, tuned])
        return marginals.at_best(evidence, keys[0], tuned, rung)
    if (view := query.view or "trials") not in views.VIEWS:
        raise InputError(f"--view {view}: is not a view. {suggest(view, views.VIEWS)}")
    return views.VIEWS[view](Evidence(info, trials), rung)


def _sort_and_limit(found: Table, query: Query) -> Table:
    if not (query.sort or query.top):
        return found
    known = [*found.columns, *found.all_columns()]
    rows = selection.sorted_rows(found.rows, query.sort, known) if query.sort else found.rows
    return replace(found, rows=rows[: query.top], grid=None)


def _comparison(records: Sequence[RunRecord]) -> Table:
    rows = [{"run": name} | _summary(r) for name, r in zip(_names(records), records, strict=True)]
    columns = ["run", "trials", "seconds", "winner", "rung", "f1", "em", "test_f1"]
    rules = [_rules(row) for row in rows]
    if len(set(rules)) > 1:
        rules = [f"{row['run']}: {text}" for row, text in zip(rows, rules, strict=True)]
    title = "Each run's winner on validation, and on test if it was retrained."
    return Table(title, rows, columns, [*_cautions(records), *dict.fromkeys(rules)])


def _rules(row: Row) -> str:
    if row["test_rule"] in (None, row["rule"]):
        return f"Scores follow the rules of {row['rule']}."
    return f"Scores follow the rules of {row['rule']}, and on test those of {row['test_rule']}."


def _summary(record: RunRecord) -> Row:
    winner, result = record.winner(), read_best(record, "result")
    best, test = views.trial_row(winner) if winner else {}, (result or {}).get("test") or {}
    return (
        {"trials": len(record.trials), "seconds": record.info.seconds, "winner": best.get("trial")}
        | {key: best.get(key) for key in ("rung", *selection.SCORES)}
        | spread_columns(winner.evaluations[-1] if winner else None)
        | {f"test_{key}": test.get(key) for key in ("f1", "em")}
        | {"rule": record.info.rule, "test_rule": (result or {}).get("test_rule")}
        | {key: best[key] for key in record.info.searched if key in best}
    )


def _names(records: Sequence[RunRecord]) -> list[str]:
    short = [str(record.folder).rpartition("/")[2] for record in records]
    if len(set(short)) == len(short):
        return short
    if len({str(record.folder) for record in records}) < len(records):
        raise InputError("a run is named twice.")
    return [str(record.folder) for record in records]


def _validation_set(info: RunInfo) -> str:
    """An identifier of a run's validation data, to tell whether two runs' scores compare."""
    source = info.fingerprints.get("validation") or info.fingerprints.get("train")
    is_split = "validation" not in info.fingerprints
    questions = info.data.get("validation_digest") if is_split else None
    if info.spec["data"].get("version") == 1:
        questions = version1_reading(info.data, is_split)
    return f"{source} {info.data.get('validation_questions')} {questions}"


def _cautions(records: Sequence[RunRecord]) -> list[str]:
    infos = [record.info for record in records]
    differing = {
        "trained for different lengths": {str(info.rungs[-1:]) for info in infos},
        "were scored on different data": set(map(_validation_set, infos)),
        "were scored by different rules": {info.rule for info in infos},
    }
    return [
        f"The runs {how}, so their validation scores do not compare."
        for how, kinds in differing.items()
        if len(kinds) > 1
    ]
