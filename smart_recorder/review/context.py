"""What a recording says of itself: its events, its static info, and what the recorder saw."""

import contextlib
import json
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.bags.types import MessageType
from smart_recorder.recording.folders import CLIP_FILE, EVENTS_FILE
from smart_recorder.recording.intervals import event_from_interval
from smart_recorder.words import FOREVER, INTERVALS_TOPIC, Event, InputError, absolute_topic


def decoded(source: Storage, topic: str, start: int = -FOREVER, end: int = FOREVER) -> Iterator[tuple[int, Any]]:
    """The time and content of each message that can be decoded."""
    channels = [channel for channel in source.counts if absolute_topic(channel.topic) == absolute_topic(topic)]
    for message in source.messages(selecting(channels, start, end)) if channels else ():
        with contextlib.suppress(InputError, ValueError):
            yield message.time, MessageType(message.channel).decode(message.data)


def side_file(source: Storage, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((source.path / name).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def recorded_events(source: Storage) -> list[Event]:
    entries = side_file(source, CLIP_FILE).get("events", [])
    if (path := source.path / EVENTS_FILE).exists():
        with contextlib.suppress(ValueError):  # a last line that a crash cut off
            for line in path.read_bytes().splitlines():
                entries.append(json.loads(line))
    elif not entries:
        intervals = {event.id: event for event in (event_from_interval(m) for _, m in decoded(source, INTERVALS_TOPIC))}
        return sorted(intervals.values(), key=attrgetter("time"))
    try:
        return sorted((Event(**entry) for entry in entries), key=attrgetter("time"))
    except TypeError:
        raise InputError(f"the events of {source.path} are not as smart_recorder writes them") from None
