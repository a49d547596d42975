"""The training loop, which is in `trainer.py`, and its parts."""
