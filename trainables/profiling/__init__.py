"""Profiling a config: its memory, its speed and its share of a GPU."""
