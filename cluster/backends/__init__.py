"""Where trials run. A back end asks the driver for trials, and passes their reports back to it."""
