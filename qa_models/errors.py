"""The error for bad input, which the user can fix."""


class InputError(ValueError):
    """A file, folder or argument is unusable. The message names the place and the cause."""
