"""One trial: its config, the training loop, schedules, health and stored files."""
