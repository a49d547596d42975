"""From records to questions: which column holds what, and how answers and offsets are written."""
