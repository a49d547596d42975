"""The error for anything that the user can mend."""


class InputError(ValueError):
    """A file, folder or argument is unusable. The message names the place and the cause."""
