"""The train/validation split and the folds, which keep a context and its near-copies together."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterator

from qa_models.data.examples.duplicates import canonical, components, near_copy_pairs
from qa_models.data.examples.questions import Question
from qa_models.errors import InputError

MAX_DEVIATION = 0.1  # from the wanted number of questions, as a share of it, that counts as close
# More near-copies than this may be different texts that were written from one template.
MAX_NEAR_COPIES = 20


def split(
    questions: list[Question], share: float, train_only: Collection[str] = ()
) -> tuple[list[Question], list[Question]]:
    """The training and the validation questions, which are close to `share` of all.

    Whole articles are held out if that comes close, and otherwise whole contexts. Groups with an
    id in `train_only` are passed over, unless no other group is left.
    """
    wanted = share * len(questions)
    best: list[bool] = []
    for groups, factor in _groupings(questions):
        if best and wanted / factor <= sum(best) <= wanted * factor:
            break
        excluded = {g for q, g in zip(questions, groups, strict=True) if q.id in train_only}
        held_out = _choose(Counter(groups), excluded, wanted)
        found = [group in held_out for group in groups]
        if held_out and (not best or abs(sum(found) - wanted) < abs(sum(best) - wanted)):
            best = found
        if best and _is_close(sum(best), wanted):
            break
    if not best and train_only:
        return split(questions, share)
    if not best:
        raise InputError(
            "every question has the same context, so none can be split off for validation. "
            "Give data.validation a file."
        )
    pairs = list(zip(questions, best, strict=True))
    return [q for q, is_held in pairs if not is_held], [q for q, is_held in pairs if is_held]


def folds(questions: list[Question], count: int) -> list[list[Question]]:
    """The questions in `count` parts of about one size, each split off from what is left."""
    parts, rest = list[list[Question]](), questions
    for left in range(count, 1, -1):
        try:
            rest, part = split(rest, 1 / left)
        except InputError:
            raise InputError(
                f"its contexts can be divided into only {len(parts) + 1} of the {count} folds "
                "that data.folds asks for."
            ) from None
        parts.append(part)
    return [*parts, rest]


def sample(questions: list[Question], limit: int | None) -> list[Question]:
    """At most `limit` of the questions, always the same ones."""
    kept = set(sorted((question.id for question in questions), key=shuffle_key)[:limit])
    return [question for question in questions if question.id in kept]


def shuffle_key(name: str) -> bytes:
    """Sorting by this shuffles names, the same way on every machine."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).digest()


def _groupings(questions: list[Question]) -> Iterator[tuple[list[str], float]]:
    """Yield groupings from coarse to fine, each as a group name for every question.

    Each comes with a factor: it is tried only if the best split so far is off by more than that.
    """
    texts = sorted({question.context for question in questions})
    index = {text: n for n, text in enumerate(texts)}
    contexts = [index[question.context] for question in questions]
    first: dict[str, int] = {}
    copies = [first.setdefault(canonical(text), n) for n, text in enumerate(texts)]
    near = components(len(texts), [*enumerate(copies), *near_copy_pairs(texts)])
    names = [shuffle_key(text).hex() for text in texts]

    titled = sorted({(q.title, near[n]) for q, n in zip(questions, contexts, strict=True)})
    titled = [(title, n) for title, n in titled if title]
    first_of_title: dict[str, int] = {}
    linked = components(len(texts), [(first_of_title.setdefault(t, n), n) for t, n in titled])
    # Articles that share a context go together.
    title_of = {linked[n]: title for title, n in reversed(titled)}
    yield [title_of.get(linked[near[n]], names[near[n]]) for n in contexts], 1
    # A context that articles share goes with the first of them.
    title_of = {n: title for title, n in reversed(titled)}
    yield [title_of.get(near[n], names[near[n]]) for n in contexts], 1
    # Contexts, each with its near-copies.
    yield [names[near[n]] for n in contexts], 1
    # Texts from one template are separated.
    near_copies = Counter(near[n] for n in set(copies))
    separated = [copies[n] if near_copies[near[n]] > MAX_NEAR_COPIES else near[n] for n in contexts]
    yield [names[n] for n in separated], 2
    # All contexts are near-copies of one another.
    yield [names[copies[n]] for n in contexts], math.inf


def _choose(sizes: Counter[str], excluded: set[str], wanted: float) -> set[str]:
    """Groups that have about `wanted` questions together, and never all of the groups."""
    free = sorted(sizes.keys() - excluded, key=shuffle_key)
    if not free or len(sizes) < 2:
        return set()

    def filled(held_out: set[str], groups: list[str]) -> set[str]:
        total = sum(sizes[group] for group in held_out)
        for group in groups:
            if total + sizes[group] / 2 <= wanted and len(held_out) < len(sizes) - 1:
                held_out.add(group)
                total += sizes[group]
        return held_out or {min(free, key=sizes.__getitem__)}

    def count(held_out: set[str]) -> int:
        return sum(sizes[group] for group in held_out)

    greedy = filled(set(), free)
    if _is_close(count(greedy), wanted):
        return greedy
    # Subset sum over the large groups, which are few. The small ones then fill the gap.
    small = [group for group in free if sizes[group] <= MAX_DEVIATION * wanted]
    subsets: dict[int, tuple[str, ...]] = {0: ()}
    for group in (group for group in free if sizes[group] > MAX_DEVIATION * wanted):
        for total, subset in list(subsets.items()):
            if total < wanted and len(subset) < len(sizes) - 1:
                subsets.setdefault(total + sizes[group], (*subset, group))
    spare = count(set(small))
    total = min(subsets, key=lambda total: max(total - wanted, wanted - spare - total, 0))
    exact = filled(set(subsets[total]), small)
    return min(greedy, exact, key=lambda held_out: abs(count(held_out) - wanted))


def _is_close(count: int, wanted: float) -> bool:
    return abs(count - wanted) <= max(0.5, MAX_DEVIATION * wanted)
