"""A stored run: its record, its lease, its copies of inputs, and resuming and upgrading it."""
