"""The spec that a user writes, its checks, and the plan that follows from it and the data."""
