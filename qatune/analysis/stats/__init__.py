"""Estimates and their intervals, from a run's scores. Nothing here writes a sentence."""
