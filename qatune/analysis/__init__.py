"""Reading a run: from its record alone, with neither Ray nor torch."""
