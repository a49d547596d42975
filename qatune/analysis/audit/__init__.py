"""The audit's findings and advice, and the spec to search next."""
