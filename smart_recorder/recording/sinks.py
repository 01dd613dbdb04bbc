"""Opens the writer that the `output` section of a config asks for."""

from pathlib import Path

from smart_recorder.bags.writer import BagWriter
from smart_recorder.config.schema import Output
from smart_recorder.words import nanoseconds

Sink = BagWriter


def open_bag(folder: Path, name: str, output: Output) -> BagWriter:
    limits = {"max_size": output.segment_size, "max_time": nanoseconds(output.segment_time)}
    return BagWriter(folder, name, storage=output.storage, **limits)


def open_sink(folder: Path, name: str, output: Output) -> Sink:
    return open_bag(folder, name, output)
