"""Measuring what a config needs: memory, time and its share of a GPU."""
