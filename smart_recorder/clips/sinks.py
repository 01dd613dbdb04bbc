"""Opens the writer that the `output` section of a config asks for."""

from collections.abc import Iterable
from pathlib import Path

from smart_recorder.bags.writer import BagWriter
from smart_recorder.config.schema import Output
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import nanoseconds
from smart_recorder.hyperframe.archive import SEGMENT_SIZE, ArchiveWriter

Sink = BagWriter | ArchiveWriter


def open_bag(folder: Path, name: str, output: Output) -> BagWriter:
    limits = {"max_size": output.segment_size, "max_time": nanoseconds(output.segment_time)}
    return BagWriter(folder, name, storage=output.storage, **limits)


def open_sink(folder: Path, name: str, output: Output) -> Sink:
    if output.format == "hyperframe":
        return ArchiveWriter(folder, segment_size=min(output.segment_size, SEGMENT_SIZE))
    return open_bag(folder, name, output)


def fill(sink: Sink, channels: Iterable[Channel], messages: Iterable[Message]) -> int:
    """Writes a whole recording, and returns the number of messages."""
    count = 0
    try:
        for channel in channels:
            sink.add_channel(channel)
        for message in messages:
            sink.write(message)
            count += 1
        sink.close()
    finally:
        sink.abort()
    return count
