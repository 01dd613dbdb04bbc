"""Reads a serialized RecorderStats. rclpy would take several times as long to build an object for each topic."""

import struct
from typing import NamedTuple

from smart_recorder.hyperframe.cdr import Cursor

_COUNTERS = 7  # of a TopicStats; the last two are bytes, which are only passed on


class TopicCounts(NamedTuple):
    topic: str
    received: int
    written: int
    dropped: int
    queued: int
    lost: int


class RecorderStats(NamedTuple):
    error: str = ""
    warnings: tuple[str, ...] = ()
    queued_bytes: int = 0
    topics: tuple[TopicCounts, ...] = ()
    serialized_topics: bytes = bytes(4)


def parse_stats(data: bytes) -> RecorderStats:
    cursor = Cursor(data)

    def text() -> str:
        offset, size = cursor.sequence()
        return data[offset : offset + size].rstrip(b"\0").decode(errors="replace")

    def numbers(count: int) -> tuple[int, ...]:
        start = cursor.position + -(cursor.position - 4) % 8
        cursor.position = start + 8 * count
        return struct.unpack_from(f"{cursor.uint32_format[0]}{count}Q", data, start)

    cursor.position += 8  # the stamp
    _frame_id, _run, _session, error = text(), text(), text(), text()
    warnings = tuple(text() for _ in range(cursor.uint32()))
    (queued_bytes,) = numbers(1)
    serialized_topics, topics = data[cursor.position :], []
    for _ in range(cursor.uint32()):
        topic, _type, _is_large = text(), cursor.sequence(), cursor.uint8()
        topics.append(TopicCounts(topic, *numbers(_COUNTERS)[:5]))
    return RecorderStats(error, warnings, queued_bytes, tuple(topics), serialized_topics)


def with_topics(status: bytes, stats: RecorderStats) -> bytes:
    """Fills the empty `topics` of a serialized RecorderStatus.

    In both messages that field is the last and follows a uint64, so its bytes have the same alignment.
    """
    return status[:-4] + stats.serialized_topics
