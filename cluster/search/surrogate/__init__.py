"""The surrogate model: one Gaussian process over config and rung that predicts final scores.

The `guided` sampler uses it to propose configs, and the `planned` scheduler to choose which trials
go on and which one leads. Read `model.py` first.
"""
