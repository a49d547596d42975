"""A trial's config and progress as plain data."""
