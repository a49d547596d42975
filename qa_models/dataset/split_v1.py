"""The validation split of `data.version: 1`, used by runs that earlier releases stored.

Their trials were scored on the questions that this picks, so it must never change.
"""

from collections import Counter

from qa_models.data.examples.questions import Question
from qa_models.dataset.split import shuffle_key
from qa_models.errors import InputError


def split(questions: list[Question], share: float) -> tuple[list[Question], list[Question]]:
    """Hold out about `share` of the questions: whole articles or, with only one, whole contexts."""
    # A context that two articles share goes with the first of them.
    article_of: dict[str, str] = {}
    groups = [article_of.setdefault(q.context, q.title or q.context) for q in questions]
    if len(set(groups)) < 2:
        groups = [question.context for question in questions]
    sizes = Counter(groups)
    if len(sizes) < 2:
        raise InputError(
            "every question has the same context, so none can be split off for validation. "
            "Give data.validation a file."
        )
    wanted = share * len(questions)
    held_out: set[str] = set()
    count = 0
    for group in sorted(sizes, key=shuffle_key):
        if count + sizes[group] / 2 <= wanted and len(held_out) < len(sizes) - 1:
            held_out.add(group)
            count += sizes[group]
    held_out = held_out or {min(sizes, key=sizes.__getitem__)}
    pairs = list(zip(questions, groups, strict=True))
    return [q for q, g in pairs if g not in held_out], [q for q, g in pairs if g in held_out]
