"""Many trials: from a spec to a stored run. docs/development.md has a map of this package."""
