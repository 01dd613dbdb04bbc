"""The lines of a recording's logs, and the changes of its diagnostics."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.manifest import Manifest
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import is_own_logger
from smart_recorder.core.type_names import LOG_TYPES
from smart_recorder.messages.definitions import MessageType
from smart_recorder.previews.files import LogLine

IsPrivate = Callable[[Channel, int], bool]

_DIAGNOSTICS_TYPE = "diagnostic_msgs/msg/DiagnosticArray"
_LOG_LEVELS = {1: "DEBUG", 2: "INFO", 4: "WARN", 8: "ERROR", 16: "FATAL"}  # of ROS 1
_LOG_LEVELS |= {10: "DEBUG", 20: "INFO", 30: "WARN", 40: "ERROR", 50: "FATAL"}
_DIAGNOSTIC_LEVELS = {0: "OK", 1: "WARN", 2: "ERROR", 3: "STALE"}
_PROBLEMS = "WARN", "ERROR", "FATAL", "STALE"
_MAX_NAME, _MAX_TEXT = 100, 400


def log_channels(source: Storage) -> list[Channel]:
    return [channel for channel in source.counts if channel.canonical_type in (*LOG_TYPES, _DIAGNOSTICS_TYPE)]


def is_paused(manifest: Manifest, channel: Channel, time: int) -> bool:
    return any(pause.begin <= time <= pause.end and pause.applies_to(channel.topic) for pause in manifest.pauses)


def log_lines(source: Storage, start: int, end: int, is_private: IsPrivate) -> Iterator[LogLine]:
    """A diagnostic gives a line when its level or its message changes, except while it stays OK."""
    states: dict[str, tuple[str, str]] = {}
    channels = log_channels(source)
    for message in source.messages(selecting(channels, start, end)) if channels else ():
        if not is_private(message.channel, message.time):
            with contextlib.suppress(InputError, ValueError, AttributeError):
                yield from _lines_of(message, MessageType(message.channel).decode(message.data), states)


def problems(source: Storage, start: int, end: int, is_private: IsPrivate) -> list[LogLine]:
    """Returns the warnings and errors, without those that our own nodes log about each event."""
    lines = log_lines(source, start, end, is_private)
    return [line for line in lines if line.level in _PROBLEMS and not is_own_logger(line.name)]


def most_telling(lines: Iterable[LogLine], moments: Sequence[int], count: int) -> list[LogLine]:
    """Returns `count` lines in time order. Repeats go last and errors first, and then the nearest to a moment."""
    seen = set()
    ranked = []
    for line in sorted(lines, key=lambda line: min(abs(line.time - moment) for moment in moments)):
        ranked.append((((line.name, line.text) in seen, line.level == "WARN"), line))
        seen.add((line.name, line.text))
    ranked.sort(key=lambda pair: pair[0])
    return sorted((line for _, line in ranked[:count]), key=lambda line: line.time)


def _lines_of(message: Message, content: Any, states: dict[str, tuple[str, str]]) -> Iterator[LogLine]:
    def line(level: str, name: str, text: str) -> LogLine:
        return LogLine(message.time, level, message.channel.topic, name[:_MAX_NAME], text[:_MAX_TEXT])

    if message.channel.canonical_type in LOG_TYPES:
        yield line(_LOG_LEVELS.get(int(content.level), "INFO"), content.name, content.msg)
        return
    for status in content.status:
        level = _DIAGNOSTIC_LEVELS.get(int(status.level), "ERROR")
        state = level, "" if level == "OK" else status.message
        if state != states.get(status.name, ("OK", "")):
            states[status.name] = state
            yield line(level, status.name, status.message)
