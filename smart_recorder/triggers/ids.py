"""The ids of events, which are unique across runs and robots."""

import hashlib
import re
from dataclasses import replace

from smart_recorder.core.model import Event

_SCOPED = re.compile(r"([0-9a-f]{16})-in-[0-9a-f]{16}")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def with_id(event: Event) -> Event:
    """An Interval with no id gets one from its content, so that its copies count once. See `scoped`."""
    return event if event.id else replace(event, id=digest(event, ""))


def has_content_id(event: Event) -> bool:
    return event.id == digest(replace(event, id=""), "")


def scoped(event: Event, origin: object) -> Event:
    """Another run or robot may see the same content, so such an id is stored with a digest of its origin."""
    return replace(event, id=f"{event.id}-in-{digest(origin)}") if has_content_id(event) else event


def unscoped_id(event_id: str) -> str:
    """The id that all copies of an Interval share."""
    found = _SCOPED.fullmatch(event_id)
    return found[1] if found else event_id
