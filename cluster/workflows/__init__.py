"""What a command does from start to end: search, retrain, submit, and ask how a run is doing."""
