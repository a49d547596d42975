"""A regression of F1 on the settings, which gives every estimate and interval."""
