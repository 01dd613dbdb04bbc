"""Writes one MCAP storage file of a bag."""

from collections import Counter
from functools import partial
from pathlib import Path
from types import FunctionType, SimpleNamespace

import zstandard
from mcap.writer import Writer

from smart_recorder.bags.metadata import FileInfo, topic_entry
from smart_recorder.bags.qos import format_qos
from smart_recorder.core import files
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import FOREVER

_CHUNK_SIZE = 1 << 20
_finalize_chunk = vars(Writer)["_Writer__finalize_chunk"]


class _LevelOneWriter(Writer):
    """The library has no setting for its zstd level, and its level 3 is too slow for sensor data.

    So this gives the one method that compresses its own `zstandard`, and leaves the library as it is for others.
    """

    _Writer__finalize_chunk = FunctionType(
        _finalize_chunk.__code__,
        _finalize_chunk.__globals__ | {"zstandard": SimpleNamespace(compress=partial(zstandard.compress, level=1))},
    )


class McapWriter:
    def __init__(self, stem: Path, max_size: int) -> None:
        self._path = stem.with_name(f"{stem.name}.mcap")
        self._file = self._path.open("xb")
        files.sync(stem.parent)
        self._writer = _LevelOneWriter(self._file, chunk_size=min(_CHUNK_SIZE, max_size // 4))
        self._writer.start(profile="ros2", library="smart_recorder")
        self._schemas: dict[tuple[str, str], int] = {}
        self._ids: dict[Channel, int] = {}
        self._counts: Counter[int] = Counter()
        self._start, self._end = FOREVER, 0

    @property
    def size(self) -> int:
        return self._file.tell()

    def add_channel(self, channel: Channel) -> None:
        schema = channel.type, channel.definition
        if schema not in self._schemas:
            encoding = channel.definition_encoding if channel.definition else ""
            self._schemas[schema] = self._writer.register_schema(
                channel.type, encoding, channel.definition.encode(errors="surrogateescape")
            )
        metadata = {"offered_qos_profiles": format_qos(channel.qos), "topic_type_hash": channel.type_hash}
        self._ids[channel] = self._writer.register_channel(
            channel.topic, channel.serialization, self._schemas[schema], metadata
        )

    def write(self, channel: Channel, message: Message) -> None:
        number, time = self._ids[channel], max(0, message.time)  # MCAP's times are unsigned
        self._writer.add_message(number, time, message.data, message.publish_time % 2**64)
        self._counts[number] += 1
        self._start, self._end = min(self._start, time), max(self._end, time)

    def sync(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]
        files.sync_open(self._file)

    def close(self) -> FileInfo:
        with self._file:
            self._writer.finish()  # type: ignore[no-untyped-call]
            self._file.flush()
            files.sync_open(self._file)
        topics = [(topic_entry(channel), self._counts[number]) for channel, number in self._ids.items()]
        return FileInfo(self._path.name, "mcap", min(self._start, self._end), self._end, topics)

    def abort(self) -> None:
        self._file.raw.close()  # what is buffered must not follow a failed write
