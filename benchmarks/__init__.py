"""Commands that reproduce the figures in docs/. Run them from the repository root."""
