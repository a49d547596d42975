"""What may be tried: a tree of values and distributions, turned into configs."""

from search_spaces.errors import SpecError

__all__ = ["SpecError"]
