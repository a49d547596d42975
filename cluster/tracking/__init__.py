"""`search.track`: log each trial as one MLflow or W&B run, however often it is resumed."""
