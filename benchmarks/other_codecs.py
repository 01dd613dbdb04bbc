"""Whole archives of packets, small topics and any bag, beside zstd. Every archive is read back and compared."""

import argparse
import io
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import zstandard
from awkward_bags import BAGS
from mcap.writer import Writer
from measuring import cpu_seconds, print_table
from recordings import DATA

from smart_recorder import Error, Message, Reader
from smart_recorder.bags.writer import BagWriter
from smart_recorder.clips.sinks import fill
from smart_recorder.core import files
from smart_recorder.hyperframe.archive import ArchiveWriter
from smart_recorder.hyperframe.packing import WindowCoder

PACKETS = "packets/*.db3", "bags/nebula_*", "bags/ouster_*"
SMALL_TOPICS = "small_topics/*.bag", "bags/autoware_*"
SMALL_TYPES = "Imu", "Odometry", "LaserScan"


def archive_size(messages: Sequence[Message]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        fill(ArchiveWriter(Path(folder)), {message.channel: None for message in messages}, messages)
        assert [m[:4] for m in Reader(folder).messages()] == [m[:4] for m in messages]
        return files.size_of(Path(folder))


def mcap_size(messages: Sequence[Message]) -> int:
    """The smaller of the `mcap` library's, with zstd-3, and ours, with zstd-1."""
    writer, schemas, channels = Writer(file := io.BytesIO()), {}, {}
    writer.start("ros2")
    for channel, log_time, data, publish_time, _ in messages:
        if (kind := (channel.type, channel.definition)) not in schemas:
            definition = channel.definition.encode(errors="surrogateescape")
            schemas[kind] = writer.register_schema(channel.type, channel.definition_encoding, definition)
        if channel not in channels:
            channels[channel] = writer.register_channel(channel.topic, channel.serialization, schemas[kind])
        writer.add_message(channels[channel], log_time, data, publish_time)
    writer.finish()
    with tempfile.TemporaryDirectory() as folder:
        fill(BagWriter(Path(folder), "bag"), channels, messages)
        return min(file.tell(), sum(path.stat().st_size for path in Path(folder).glob("*.mcap")))


def against_zstd(messages: Sequence[Message]) -> dict[str, float]:
    payloads, compressor = b"".join(message.data for message in messages), zstandard.ZstdCompressor(level=3)
    ordered, coder = [message._replace(order=number) for number, message in enumerate(messages)], WindowCoder()
    started = time.process_time()
    coder.encode_compactly(ordered)
    first = time.process_time() - started
    steady = cpu_seconds(lambda: coder.encode_compactly(ordered))
    return {
        "Times smaller than zstd-3": len(compressor.compress(payloads)) / archive_size(messages),
        "zstd-3 MB/s": len(payloads) / 1e6 / cpu_seconds(lambda: compressor.compress(payloads)),
        "best MB/s": len(payloads) / 1e6 / steady,
        "fit, s": max(0, first - steady),
    }


def recordings(*patterns: str) -> Iterator[tuple[str, list[Message]]]:
    for path in (path for pattern in patterns for path in sorted(DATA.glob(pattern))):
        try:
            yield path.stem, list(Reader(path).messages())
        except Error:
            continue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=("topics", "bags", "awkward"))
    table = parser.parse_args().table
    if table == "topics":
        rows = {name: against_zstd(messages) for name, messages in recordings(*PACKETS)}
        for name, messages in recordings(*SMALL_TOPICS):
            for kind in SMALL_TYPES:
                if own := [message for message in messages if message.channel.type.endswith(f"/{kind}")]:
                    rows[f"{name}, {kind}"] = against_zstd(own)
    else:
        real = recordings("apollo/*.0*", "bags/*", "camera/*", "drives/*", "lidar/*", "packets/*", "small_topics/*")
        rows = {}
        for name, messages in real if table == "bags" else ((name, make()) for name, make in BAGS.items()):
            if messages:
                size = mcap_size(messages)
                rows[name] = {"MCAP, kB": size / 1e3, "Times smaller": size / archive_size(messages)}
    print_table(rows, list(next(iter(rows.values()))), 3)


if __name__ == "__main__":
    main()
