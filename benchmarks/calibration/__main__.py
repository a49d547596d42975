"""Print the tables of docs/calibration.md."""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from statistics import fmean

from benchmarks.calibration import trainings
from benchmarks.calibration.checks import judge
from benchmarks.calibration.following import Outcome, follow
from benchmarks.calibration.recorded import claims_on_recorded, recorded_search
from benchmarks.calibration.searches import KINDS, searched
from benchmarks.calibration.truth import Truth

MEASURES = {
    "false effect": "A setting with no effect is said to matter",
    "found": "An effect of twice the deviation is found",
    "found at the rung": "Found, and borne out at the audit's rung",
    "marginal": "Covered: a marginal",
    "cell": "Covered: a cell of a cross-table",
    "effect": "Covered: an effect",
    "at best rate": "Covered: a warm-up at its best rate",
    "gain": "Covered: a gain between seeded configs",
    "plateau": "The rates within noise include the best",
}


def findings(numbers: range, given: argparse.Namespace) -> None:
    cases = {kind: defaultdict(list) for kind in KINDS}
    for kind, own in cases.items():
        for number in numbers:
            for name, held in judge(searched(kind, number, given.cache), Truth(number)).items():
                own[name] += held
    print(f"| Per cent (cases) | {' | '.join(KINDS)} |\n|---|{'--:|' * len(KINDS)}")
    for name, title in MEASURES.items():
        print(f"| {title} | {' | '.join(_rate(own[name]) for own in cases.values())} |")


def recorded(numbers: range, _given: argparse.Namespace) -> None:
    for name, cases in claims_on_recorded(numbers).items():
        print(f"{name}, per cent: {_rate(cases)}")


def advice(numbers: range, given: argparse.Namespace) -> None:
    """Half of the searches have 20 trials, and half 40. Half as many are on recorded curves."""
    simulated = (
        follow(searched(f"default, {20 * (1 + n % 2)}", n, given.cache), Truth(n)) for n in numbers
    )
    _print_outcomes("simulated", chain.from_iterable(simulated))
    replayed = (follow(*recorded_search(n, 20 * (1 + n % 2))) for n in numbers[: len(numbers) // 2])
    _print_outcomes("recorded", chain.from_iterable(replayed))


def lengths(_numbers: range, given: argparse.Namespace) -> None:
    data = given.squad, given.policyqa, given.vectors
    out = (given.cache or Path("runs/calibration")).absolute()
    _print_outcomes("real", trainings.outcomes(*data, range(given.seeds), out))


def _print_outcomes(source: str, outcomes: Iterable[Outcome]) -> None:
    by_kind = defaultdict(list)
    for each in outcomes:
        by_kind[each.kind].append(each)
    print("| Advice | On | Hits, per cent (cases) | Mean gain of the further work, in F1 |")
    for kind, own in sorted(by_kind.items()):
        hits, gain = _rate([each.is_hit for each in own]), fmean(each.gain for each in own)
        print(f"| {kind} | {source} | {hits} | {gain:+.1f} |", flush=True)


def _rate(cases: list[float]) -> str:
    return f"{100 * fmean(cases):.1f} ({len(cases):,})" if cases else ""


def main() -> None:
    parts = {part.__name__: part for part in (findings, recorded, advice, lengths)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--first", type=int, default=2000, help="Earlier tasks were tuned on.")
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="A folder that keeps searches and trainings.")
    for name in ("squad", "policyqa", "vectors"):
        parser.add_argument(f"--{name}", metavar="FILE", help="For `lengths`.")
    parser.add_argument("--seeds", type=int, default=2, help="For `lengths`.")
    given = parser.parse_args()
    if given.part == "lengths" and not (given.squad and given.policyqa and given.vectors):
        parser.error("lengths needs --squad, --policyqa and --vectors")
    parts[given.part](range(given.first, given.first + given.tasks), given)


if __name__ == "__main__":
    main()
