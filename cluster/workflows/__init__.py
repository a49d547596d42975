"""The steps of each command: search, resume, retrain, submit, check, status and stop."""
