"""A real search by qatune against one by stock Ray Tune and Optuna."""
