"""The errors that smart_recorder raises."""

import errno

# How zstd, lz4, Python's threads and the loader of libraries say it.
_OUT_OF_MEMORY = ("not enough memory", "allocation_failed", "can't start new thread", "failed to map segment")


class Error(Exception):
    """The root of every error that smart_recorder raises. Its text is one line that names the cause."""


class InputError(Error):
    """A config, path or argument that cannot be used."""


class DamageError(Error):
    """Stored data that cannot be read in full."""


def describe(error: Exception) -> str:
    """Returns the cause in words, without the number and the path that an OSError adds."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, Error):  # its text may quote a recording
        return False
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return any(words in str(error) for words in _OUT_OF_MEMORY)


def raise_if_out_of_memory(error: BaseException) -> None:
    """Call it before data is blamed for a library's error."""
    if is_out_of_memory(error):
        raise MemoryError(str(error)) from None
