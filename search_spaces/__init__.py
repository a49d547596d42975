"""Search spaces: a tree of values and distributions, from which configs are sampled."""

from search_spaces.errors import SpecError

__all__ = ["SpecError"]
