"""Print the tables of docs/calibration.md."""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.calibration.checks import judge
from benchmarks.calibration.next_search import follow
from benchmarks.calibration.recorded import false_alarms
from benchmarks.calibration.searches import KINDS, searched
from benchmarks.calibration.truth import Truth

_MIN_TASKS = 5  # tasks for a row of their own
MEASURES = {
    "false effect": "A setting with no effect is said to matter",
    "found": "An effect of twice the deviation is found",
    "found at the rung": "Found, and borne out at the audit's rung",
    "ideal": "Found by an ideal test of one rung",
    "marginal": "Covered: a marginal",
    "cell": "Covered: a cell of a cross-table",
    "effect": "Covered: an effect",
    "at best rate": "Covered: a warm-up at its best rate",
    "gain": "Covered: a gain between seeded configs",
    "plateau": "The rates within noise include the best",
    "range, in vain": "Grow a range, in vain",
    "grace, in vain": "Raise the grace, in vain",
    "trials, in vain": "Run more trials, in vain",
    "advice wasted": "Of all advice given, in vain",
    "range, gaining": "Grow a range, where that gains",
    "grace, gaining": "Raise the grace, where that gains",
    "trials, gaining": "Run more trials, where that gains",
}


def findings(numbers: range, cache: Path | None) -> None:
    cases = {kind: defaultdict(list) for kind in KINDS}
    for kind, own in cases.items():
        for number in numbers:
            for name, held in judge(searched(kind, number, cache), Truth(number)).items():
                own[name] += held
    print(f"| Per cent (cases) | {' | '.join(KINDS)} |\n|---|{'--:|' * len(KINDS)}")
    for name, title in MEASURES.items():
        print(f"| {title} | {' | '.join(_rate(own[name]) for own in cases.values())} |")


def following(numbers: range, cache: Path | None) -> None:
    print("| First search | In `next.yaml` | Tasks | Gain in F1 | Better | Worse | Compute |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for kind in ("default, 20", "default, 40"):
        outcomes = [follow(searched(kind, number, cache), Truth(number)) for number in numbers]
        outcomes = list(filter(None, outcomes))
        for change in ["anything", *sorted({each.change for each in outcomes})]:
            chosen = [each for each in outcomes if change in ("anything", each.change)]
            gains = [each.gain for each in chosen]
            if len(gains) < _MIN_TASKS:
                continue
            reach = 1.96 * stdev(gains) / len(gains) ** 0.5
            print(
                f"| {kind} | {change} | {len(gains)} | {fmean(gains):+.2f} ± {reach:.2f} "
                f"| {sum(gain > 0 for gain in gains)} | {sum(gain < 0 for gain in gains)} "
                f"| {fmean(each.compute for each in chosen):.2f} |"
            )


def recorded(numbers: range, _cache: Path | None) -> None:
    print(
        f"A decoy among real trainings is said to matter, per cent: {_rate(false_alarms(numbers))}"
    )


def _rate(cases: list[float]) -> str:
    return f"{100 * fmean(cases):.1f} ({len(cases):,})" if cases else ""


def main() -> None:
    parts = {part.__name__: part for part in (findings, following, recorded)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first", type=int, default=1000, help="Tasks below 150 were tuned on.")
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="A folder that keeps the simulated searches.")
    options = parser.parse_args()
    parts[options.part](range(options.first, options.first + options.tasks), options.cache)


if __name__ == "__main__":
    main()
