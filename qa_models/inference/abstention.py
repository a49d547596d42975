"""Detect whether a model from transformers was trained to abstain, as on SQuAD v2.0.

Its files do not say. A model that never saw an unanswerable question has no meaningful "no answer"
score, and points at some span with confidence whatever it is asked.
"""

from qa_models.data.examples.questions import one_question
from qa_models.inference.model import Model

CONTEXT = (
    "The bridge was designed by Maria Lopez and opened in 1932. It crosses the river at Dalton."
)
ANSWERABLE = {"Who designed the bridge?": "Maria Lopez", "When did the bridge open?": "1932"}
# Each has a span of the right type in the context, so only training makes a model decline it.
UNANSWERABLE = ["Who painted the tower?", "When did the school close?", "Where is the theatre?"]


def was_trained_to_abstain(model: Model) -> bool:
    """Whether it gets the answerable probes right, and declines most unanswerable ones."""
    asked = [one_question(question, CONTEXT) for question in (*ANSWERABLE, *UNANSWERABLE)]
    found = model.answer_all(asked)
    answered, others = found[: len(ANSWERABLE)], found[len(ANSWERABLE) :]
    pairs = zip(answered, ANSWERABLE.values(), strict=True)
    can_answer = all(each.score > 0 and wanted in each.answer for each, wanted in pairs)
    return can_answer and 2 * sum(each.score < 0 for each in others) > len(others)
