"""The error for a search that ran and failed."""


class SearchFailed(RuntimeError):
    """The search has no winner, or gave up. Its record is intact, and the message has the cause."""
