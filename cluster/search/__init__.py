"""The search algorithm: which configs to train, and for how long. It does not import Ray."""
