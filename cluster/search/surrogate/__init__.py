"""A model of how well any config of the space will score, and the Optuna sampler built on it."""
