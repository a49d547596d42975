"""`fit` against other ways to spend the same time."""
