"""The upgrade step, which brings what earlier releases stored in a run to today's format."""
