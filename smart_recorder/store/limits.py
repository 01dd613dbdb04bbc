"""How large the things in a store may be. A desk reads all that is within these limits, and a robot writes no more."""

from dataclasses import is_dataclass, replace
from typing import Any, TypeVar

from smart_recorder.core.errors import DamageError
from smart_recorder.core.files import MAX_LIST_FILE
from smart_recorder.core.units import FOREVER

T = TypeVar("T")

# In bytes.
MAX_MANIFEST = MAX_LIST_FILE
MAX_PREVIEW = 64_000_000
MAX_LOG_FILE = 64_000_000
MAX_RECORD = 8_000_000
MAX_HEARTBEAT = 1_000_000

MAX_PARTS = 100_000  # of one record, which then stays within MAX_RECORD

# In characters.
_MAX_NAME = 1000
_MAX_PROSE = 10_000


def _max_length(key: str) -> int:
    return _MAX_PROSE if key in ("description", "message", "error") else _MAX_NAME


def check_value(key: str, value: object) -> None:
    """Raises DamageError if the value of a record's key is too long or too large."""
    if isinstance(value, str) and len(value) > _max_length(key):
        raise DamageError(f"'{key}' is over the limit of {_max_length(key)} characters")
    if isinstance(value, int) and abs(value) > FOREVER:
        raise DamageError(f"'{key}' is too large")


def fitted(labels: T) -> T:
    """Returns an event or a heartbeat with each of its values cut down to the limit."""
    changes: dict[str, Any] = {}
    for key, value in vars(labels).items():
        if isinstance(value, str):
            changes[key] = value[: _max_length(key)]
        elif isinstance(value, int):
            changes[key] = max(-FOREVER, min(value, FOREVER))
        elif is_dataclass(value):
            changes[key] = fitted(value)
    return replace(labels, **changes)  # type: ignore[type-var]
