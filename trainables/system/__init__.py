"""Processes, signals, secrets and the heartbeat of a running trial."""
