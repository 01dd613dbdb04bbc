"""A small segment with one of everything."""

import re
import zlib

import numpy as np

from smart_recorder.core.model import Message
from smart_recorder.hyperframe.packing import Window, WindowCoder
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.hyperframe.segment.writer import SegmentWriter

from support import samples

CLOUD = samples.channel("/points", "sensor_msgs/PointCloud2", large=True)
IMAGE = samples.channel("/image", "sensor_msgs/Image", large=True)
IMU = samples.channel("/imu", "sensor_msgs/Imu", type_hash="RIHS01_00")
TEXT = samples.channel("/text", qos=(samples.LATCHED,))


def write(folder, codec):
    writer, coder, messages = SegmentWriter(folder / "0_0.hyf", stream=7), WindowCoder(), []
    for second in range(3):
        pixels = np.add.outer(np.arange(20) * second, np.arange(24)).astype(np.uint16)
        contents = [
            *((IMU, samples.cdr(IMU.type, angular_velocity__z=second + n / 7)) for n in range(5)),
            (CLOUD, samples.cloud(samples.wavy_points(300, second))),
            (TEXT, samples.cdr(TEXT.type, data="x" * second)),
            (IMU, samples.cdr(IMU.type)),
            (IMAGE, samples.image(pixels, "16UC1")),
            (TEXT, b""),
        ]
        window = [
            Message(channel, samples.at(second) + n // 2, data, samples.at(second) - n, len(messages) + n)
            for n, (channel, data) in enumerate(contents)
        ]
        writer.write_window(Window(samples.at(second), samples.at(second + 1)), coder.encode(window, codec))
        messages += window
    writer.close()
    return writer.path, messages


def rewrite_headers(content, change):
    """Lets `change` alter each block's header in place, and then makes its CRC right."""
    content = bytearray(content)
    for found in re.finditer(b"[FSR]PYH", bytes(content)):
        start = found.start()
        header = memoryview(content)[start : start + int.from_bytes(content[start + 6 : start + 8], "little")]
        if len(header) >= 32:
            change(header)
            header[12:16] = zlib.crc32(header[16:], zlib.crc32(header[:12])).to_bytes(4, "little")
    return bytes(content)


def read(path, **options):
    reader = SegmentReader(path, **options).scan()
    return [message for frame in reader.frames for message in reader.read(frame)], reader.damage
