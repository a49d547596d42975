"""`search.track`: each trial as one run of an experiment tracker, however often it goes on."""
