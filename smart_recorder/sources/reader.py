"""The public way to read a recording."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smart_recorder.bags.clouds import CLOUD_TYPE, cloud_points
from smart_recorder.bags.storage import selecting
from smart_recorder.bags.types import MessageType
from smart_recorder.sources import open_source
from smart_recorder.words import FOREVER, Channel, DamageError, InputError, Message


class Reader:
    """Reads hyperframe segments, a clip, a run or any bag. It keeps no file open.

    If part of it cannot be read, an iteration gives all the rest and then raises DamageError. With `strict=False` it
    only adds to `damage`.
    """

    def __init__(self, path: str | os.PathLike[str], *, strict: bool = True) -> None:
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
        span = -FOREVER if start is None else start, FOREVER if end is None else end
        yield from self._source.messages(selecting(self._source.channels_matching(patterns), *span))
        if self._strict and self.damage:
            raise DamageError("; ".join(self.damage))


def decode(message: Message) -> Any:
    """The message's fields as attributes, from the definition that was stored with it."""
    try:
        return MessageType(message.channel).decode(message.data)
    except ValueError as error:
        raise InputError(f"a message on {message.channel.topic} is {error}") from None


def points(message: Message) -> NDArray[np.void]:
    """A PointCloud2 as a structured array."""
    if message.channel.type != CLOUD_TYPE:
        raise InputError(f"{message.channel.topic} is a {message.channel.type}, not a point cloud")
    return cloud_points(decode(message))
