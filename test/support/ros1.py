"""Writes ROS 1 recordings with rosbags and the mcap library."""

import contextlib
import tempfile
from pathlib import Path

from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore

from smart_recorder import Error
from smart_recorder.sources import open_source

from support import samples

NOETIC = get_typestore(Stores.ROS1_NOETIC)
TEMPERATURE = "sensor_msgs/msg/Temperature"


def temperature(number):
    types = NOETIC.types
    header = types["std_msgs/msg/Header"](number, types["builtin_interfaces/msg/Time"](number, 0), "probe")
    return bytes(NOETIC.serialize_ros1(types[TEMPERATURE](header, float(number), 0.5), TEMPERATURE))


def write_bag(path, payloads, type_name=TEMPERATURE, *, definition=None, compression=None):
    """One message a second on /t, in chunks of about 2 kB."""
    text, md5sum = NOETIC.generate_msgdef(type_name) if definition is None else (definition, "a" * 32)
    writer = Writer(path)
    writer.chunk_threshold = 2000
    if compression:
        writer.set_compression(Writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection("/t", type_name, msgdef=text, md5sum=md5sum)
        for second, data in enumerate(payloads):
            writer.write(connection, samples.at(second), data)
    return path


def write_mcap(path, payloads, type_name=TEMPERATURE, *, definition=None):
    text = NOETIC.generate_msgdef(type_name)[0] if definition is None else definition
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start("ros1")
        schema = writer.register_schema(type_name.replace("/msg/", "/"), "ros1msg", text.encode())
        channel = writer.register_channel("/t", "ros1", schema)
        for second, data in enumerate(payloads):
            writer.add_message(channel, samples.at(second), data, samples.at(second))
        writer.finish()
    return path


def fuzz_target(data):
    with contextlib.suppress(Error), tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.bag").write_bytes(data)
        source = open_source(Path(folder, "a.bag"))
        times = [message.time for message in source.messages()]
        assert times == sorted(times)
        assert source.damage or len(times) == source.counts.total()
        return not source.damage


def fuzz_seeds():
    with tempfile.TemporaryDirectory() as folder:
        payloads = [temperature(number) for number in range(40)]
        return [write_bag(Path(folder, f"{c}.bag"), payloads, compression=c).read_bytes() for c in (None, "BZ2", "LZ4")]
