"""Deciding what to train and for how long. Nothing here knows of Ray."""
