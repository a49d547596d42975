"""Training a search's best configs again, and saving the best of those. `flow.py` has the steps."""
