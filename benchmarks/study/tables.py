"""The study's results as Markdown tables."""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import yaml
from scipy import stats

import qatune
from benchmarks.false_alarms import first_alarm
from benchmarks.study.jobs import PARTS, UNCHANGED, Job, changes, recipes
from search_spaces.display import show
from search_spaces.tree import flatten


def read(out: Path, job: Job, name: str = "result") -> Any:
    return json.loads((out / job.folder / f"{name}.json").read_text())


def alarm(out: Path, job: Job) -> int | None:
    """The step at which the health check, which the study turns off, would have ended a run."""
    config = flatten(yaml.safe_load((out / job.folder / "spec.yaml").read_text()))
    return first_alarm(config, read(out, job, "history"))


def tables(out: Path, parts: Collection[str]) -> str:
    found = []
    if "recipes" in parts:
        found += [_recipes(out), _symptoms(out)]
    if "changes" in parts:
        found += [_changes(out, "from-0.001"), _changes(out, "from-0.2")]
    if "search" in parts:
        found.append(_search(out))
    if longer := [
        job for name in ("rescued", "recurrent") if name in parts for job in PARTS[name]()
    ]:
        found.append(_longer(out, longer))
    return "\n\n".join(found)


def _markdown(header: str, rows: Iterable[Sequence[Any]]) -> str:
    names = header.split(" | ")
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _pair(scores: dict[str, float]) -> str:
    return f"{scores['em']:.1f} / {scores['f1']:.1f}"


def _recipes(out: Path) -> str:
    def row(job: Job) -> list[Any]:
        result = read(out, job)
        scores = [_pair(result["test"]), _pair(read(out, job, "first_answers"))]
        cost = f"{result['cpu_seconds']:.0f}"
        return [job.label, *scores, f"{result['test']['loss']:.2f}", cost]

    header = "Recipe | EM / F1 | First answers only | Dev loss | Core-seconds"
    return _markdown(header, map(row, recipes()))


def _symptoms(out: Path) -> str:
    def row(job: Job) -> list[Any]:
        history = read(out, job, "history")
        first, end = history[0], {k: fmean(p[k] for p in history[-20:]) for k in history[0]}
        return [
            job.label,
            f"{end['loss']:.2f} ({end['chance']:.2f})",
            f"{first['gradient_norm']:.2g} → {end['gradient_norm']:.2g}",
            f"×{history[-1]['parameter_norm'] / first['parameter_norm']:.1f}",
            alarm(out, job) or "no",
        ]

    header = "Recipe | Last loss (chance) | Gradient norm | Parameter norm | Collapsed at step"
    return _markdown(header, map(row, recipes()))


def _changes(out: Path, part: str) -> str:
    groups: dict[str, list[Job]] = {}
    for job in changes():
        if job.part == part:
            groups.setdefault(job.label, []).append(job)

    def scores(label: str, name: str) -> list[float]:
        return [read(out, job)["validation"][name] for job in groups[label]]

    def difference(label: str, name: str, digits: int) -> str:
        """With Welch's 95% interval, and in bold where that leaves out 0."""
        ours, base = scores(label, name), scores(UNCHANGED, name)
        low, high = stats.ttest_ind(ours, base, equal_var=False).confidence_interval()
        text = f"{(low + high) / 2:+.{digits}f} ± {(high - low) / 2:.{digits}f}"
        return f"**{text}**" if low * high > 0 else text

    def row(label: str) -> list[Any]:
        f1, changed = scores(label, "f1"), label != UNCHANGED
        return [
            label,
            f"{fmean(f1):.1f} ({stdev(f1):.1f})",
            difference(label, "f1", 1) if changed else "",
            f"{fmean(scores(label, 'loss')):.2f}",
            difference(label, "loss", 2) if changed else "",
            f"{sum(alarm(out, job) is not None for job in groups[label])} of {len(f1)}",
        ]

    order = sorted(groups, key=lambda label: (label != UNCHANGED, fmean(scores(label, "loss"))))
    header = (
        f"Change {part.replace('-', ' ')} | F1 (sd) | Difference | Loss | Difference | Collapsed"
    )
    return _markdown(header, map(row, order))


def _search(out: Path) -> str:
    run = qatune.load_run(out / "search")
    keys = run.record.info.searched
    rows = [
        [row["rung"], f"{row['f1']:.1f}", *(show(row[key]) for key in keys)]
        for row in run.rows()[:8]
    ]
    header = " | ".join(["Examples", "F1", *(key.split(".")[1] for key in keys)])
    minutes = sum(trial.cpu_seconds for trial in run.trials) / 60
    return f"{_markdown(header, rows)}\n\n{len(run.trials)} trials, {minutes:.1f} core-minutes."


def _longer(out: Path, jobs: list[Job]) -> str:
    def row(job: Job) -> list[Any]:
        result = read(out, job)
        minutes = f"{result['cpu_seconds'] / 60:.1f}"
        return [job.label, f"{result['examples']:,}", _pair(result["test"]), minutes]

    return _markdown("Reader | Examples | EM / F1 | Core-minutes", map(row, jobs))
