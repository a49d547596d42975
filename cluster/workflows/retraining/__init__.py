"""Retrain a search's best configs, and save the best model. `flow.py` has the steps."""
