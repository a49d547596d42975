"""A fault-injection soak test of a search on two hosts."""
