"""Going on with a stored run: its spec, and which changes to it are allowed."""
