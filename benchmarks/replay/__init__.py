"""Search methods replayed over recorded learning curves, on a simulated clock."""
