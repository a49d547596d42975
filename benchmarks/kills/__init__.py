"""A search on two hosts under a rain of faults, and checks of what it ends as."""
