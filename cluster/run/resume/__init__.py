"""Resuming a stored run: loading its spec, and checking the changes made to it."""
