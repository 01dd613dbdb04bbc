"""The messages of a sound rosbag2 database, as batches from one query."""

import sqlite3
from collections.abc import Iterator, Mapping

import numpy as np

from smart_recorder.bags.batching import BATCH_BYTES, MESSAGE_OVERHEAD
from smart_recorder.core.batch import ROW, Batch
from smart_recorder.core.model import Channel

# `i` is read from the time index alone. A row that disagrees with it gives NULL.
_QUERY = """
SELECT i.timestamp, m.topic_id, CASE WHEN +m.timestamp = +i.timestamp AND typeof(m.data) = 'blob' THEN m.data END
FROM messages i CROSS JOIN messages m ON m.id = i.id
WHERE +i.timestamp BETWEEN ? AND ? AND +m.topic_id IN ({}) ORDER BY i.timestamp, i.id
"""
_INDEX_QUERY = """
SELECT topic_id, timestamp, ifnull(length(data), 0) FROM messages
WHERE +topic_id IN ({}) AND typeof(timestamp) = 'integer'
"""
_INDEX_ROWS = 8192


def index_of(database: sqlite3.Connection, channels: Mapping[int, Channel]) -> Iterator[Batch]:
    """The messages without their bytes. `channels` are by topic id."""
    cursor = database.execute(_INDEX_QUERY.format(", ".join(f"{topic:d}" for topic in channels)))
    while found := cursor.fetchmany(_INDEX_ROWS):
        yield Batch.listing([(channels[topic], time, size) for topic, time, size in found])


def batches_in(database: sqlite3.Connection, channels: Mapping[int, Channel], start: int, end: int) -> Iterator[Batch]:
    """`channels` are the wanted ones, by topic id. A damaged row raises DatabaseError or TypeError."""
    distinct = {channel: number for number, channel in enumerate(dict.fromkeys(channels.values()))}
    numbers = {topic: distinct[channel] for topic, channel in channels.items()}
    cursor = database.execute(_QUERY.format(", ".join(f"{topic:d}" for topic in channels)), (start, end))
    while True:
        times, topics, payloads, size = [], [], [], 0
        for time, topic, data in cursor:
            times.append(time)
            topics.append(numbers[topic])
            payloads.append(data)
            if (size := size + len(data) + MESSAGE_OVERHEAD) > BATCH_BYTES:
                break
        if not times:
            return
        rows = np.zeros(len(times), ROW)
        rows["time"] = rows["publish_time"] = np.array(times, np.int64)
        rows["channel"], rows["block"], rows["size"] = topics, np.arange(len(rows)), list(map(len, payloads))
        yield Batch(list(distinct), payloads, rows)
