"""Suggests the name that was probably meant."""

import difflib
from collections.abc import Iterable

_MIN_SIMILARITY = 0.8


def nearest(word: str, valid: Iterable[str]) -> str | None:
    """None unless a valid name differs by no more than a slip of the keyboard."""
    names = {_normalized(name): name for name in valid}
    word = _normalized(word)
    close = difflib.get_close_matches(word, names, n=1, cutoff=_MIN_SIMILARITY)
    transposed = [name for name in names if sorted(name) == sorted(word)]  # short words are never that similar
    return next((names[name] for name in close + transposed), None)


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The end of an error message: the name that is near, or else all of them."""
    names = list(valid)
    near = nearest(word, names)
    return f"the nearest is '{near}'" if near else f"choose from {', '.join(names)}"


def _normalized(name: str) -> str:
    return name.lower().replace("-", "_").replace(" ", "_")
