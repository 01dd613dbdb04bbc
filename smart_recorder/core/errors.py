"""The errors that smart_recorder raises."""


class Error(Exception):
    """The root of every error that smart_recorder raises. Its text is one line that names the cause."""


class InputError(Error):
    """A config, path or argument that cannot be used."""


class DamageError(Error):
    """Stored data that cannot be read in full."""
