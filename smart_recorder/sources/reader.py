"""The public way to read a recording."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.storage import selecting
from smart_recorder.core import extras
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.units import FOREVER
from smart_recorder.hyperframe.cdr import sensor_time
from smart_recorder.hyperframe.clocks import Clock, corrected_time
from smart_recorder.messages.clouds import CLOUD_TYPE, cloud_points
from smart_recorder.messages.definitions import MessageType
from smart_recorder.messages.sensor_types import ros_type
from smart_recorder.sources import open_source
from smart_recorder.sources.search_path import Definitions, using_definitions
from smart_recorder.sources.sensors import sensor_content
from smart_recorder.sources.stamps import sensor_clocks


class Times(NamedTuple):
    """`corrected` is the sensor's stamp on the host's clock. Without a stamp, `sensor` is None and it is `host`."""

    sensor: int | None
    host: int
    corrected: int


def _span(start: int | None, end: int | None) -> tuple[int, int]:
    return -FOREVER if start is None else start, FOREVER if end is None else end


class Reader:
    """Reads hyperframe segments, a clip, a run or any bag. It keeps no file open.

    If part of it cannot be read, an iteration gives all the rest and then raises DamageError. With `strict=False` it
    only adds to `damage`.
    """

    def __init__(self, path: str | os.PathLike[str], *, strict: bool = True, definitions: Definitions = None) -> None:
        with using_definitions(definitions):
            self._source = open_source(Path(path))
        self._strict = strict
        self.channels: list[Channel] = list(self._source.counts)
        self.start, self.end = self._source.span
        self.damage: list[str] = self._source.damage

    def messages(
        self, topics: str | Iterable[str] | None = None, *, start: int | None = None, end: int | None = None
    ) -> Iterator[Message]:
        """In time order, ends included. `topics` are names or glob patterns."""
        patterns = None if topics is None else (topics,) if isinstance(topics, str) else tuple(topics)
        yield from self._source.messages(selecting(self._source.channels_matching(patterns), *_span(start, end)))
        if self._strict and self.damage:
            raise DamageError("; ".join(self.damage))

    def table(self, topic: str, *, start: int | None = None, end: int | None = None) -> Any:
        """One topic as a `pyarrow.Table`: a row for each message, and nested fields as dotted columns."""
        extras.require("pyarrow", extra="tables", purpose="Reader.table")
        from smart_recorder.tables.topic import TopicTable

        channels = self._channels_of(topic)
        builder = TopicTable(self._source, channels)
        table = builder.table(self._source.batches(selecting(channels, *_span(start, end))))
        if self._strict and (problems := self.damage + builder.problems()):
            raise DamageError("; ".join(problems))  # not kept in `damage`, which would fail the other topics too
        self.damage.extend(line for line in builder.problems() if line not in self.damage)
        return table

    def _channels_of(self, topic: str) -> list[Channel]:
        channels = (
            [channel for channel in self.channels if channel.topic == topic]
            or [channel for channel in self.channels if absolute_topic(channel.topic) == absolute_topic(topic)]
            or self._source.channels_matching((topic,))
        )
        if len(topics := sorted({channel.topic for channel in channels})) > 1:
            raise InputError(f"a table holds one topic, but {topic} matches {', '.join(topics)}")
        return channels

    @cached_property
    def clocks(self) -> dict[str, list[Clock]]:
        """For each stamped topic, the estimates of its sensor's clock, in order."""
        return sensor_clocks(self._source)

    def times(self, message: Message) -> Times:
        stamp, clocks = sensor_time(message.channel, message.data), self.clocks.get(message.channel.topic)
        return Times(
            stamp, message.time, corrected_time(clocks, message.time, stamp) if stamp and clocks else message.time
        )


def decode(message: Message) -> Any:
    """The message's fields as attributes, from the definition that was stored with it."""
    try:
        return MessageType(message.channel).decode(message.data)
    except ValueError as error:
        raise InputError(f"a message on {message.channel.topic} is {error}") from None


def points(message: Message) -> NDArray[np.void]:
    """A PointCloud2, or a cloud of Apollo, Foxglove or Livox, as a structured array."""
    if ros_type(message.channel) != CLOUD_TYPE:
        raise InputError(f"{message.channel.topic} is a {message.channel.type}, not a point cloud")
    return cloud_points(sensor_content(message))
