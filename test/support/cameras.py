"""A camera that pans over a smooth scene, and a reader of its video that shares no code with ours."""

import io

import numpy as np
import pytest
from PIL import Image

from smart_recorder.core.model import Message

from support import SECOND, independent, samples
from support.scenes import header

RAW = samples.channel("/cam/image_raw", "sensor_msgs/Image")
JPEG = samples.channel("/cam/image_raw/compressed", "sensor_msgs/CompressedImage")
INFO = samples.channel("/cam/camera_info", "sensor_msgs/CameraInfo")
VIDEO = "/cam/image_raw/h264"


def scene(tick, height=48, width=64):
    """Neighbouring ticks differ by less than 20 dB, so a frame in the wrong place shows."""
    row, column, colour = np.indices((height, width, 3))
    return (128 + 100 * np.sin(row / 23 + column / 17 + 0.7 * tick + colour)).astype(np.uint8)


def raw(tick, pixels=None, encoding="rgb8", on=RAW):
    data = samples.image(scene(tick) if pixels is None else pixels, encoding, **header(tick / 10 - 0.02, "eye"))
    return Message(on, samples.at(tick / 10), data, samples.at(tick / 10))


def compressed(tick, kind="jpeg", name="rgb8; jpeg compressed bgr8", cut=None, on=JPEG):
    Image.fromarray(scene(tick)).save(file := io.BytesIO(), kind, quality=95)
    data = np.frombuffer(file.getvalue()[:cut], np.uint8)
    return samples.message(on, tick / 10, **header(tick / 10 - 0.02, "eye"), format=name, data=data)


def psnr(picture, original):
    difference = picture[: original.shape[0], : original.shape[1]].astype(float) - original
    return 10 * np.log10(255**2 / max(np.mean(difference**2), 1e-9))


def watch(bag, topic=VIDEO):
    """The picture of each message, by its tick. Checks what Foxglove's docs ask of the messages."""
    av = pytest.importorskip("av")
    decoder, pictures = av.CodecContext.create("h264", "r"), {}
    decoder.thread_count = 1
    for message in independent.decoded(bag, topic):
        data = message.data.tobytes()
        assert (message.format, message.frame_id, data[:4]) == ("h264", "eye", b"\0\0\0\1")
        kinds = [unit[0] & 31 for unit in data.split(b"\0\0\1")[1:]]
        assert 5 not in kinds or {7, 8} <= set(kinds[: kinds.index(5)])
        (frame,) = decoder.decode(av.Packet(data))
        assert frame.pict_type != av.video.frame.PictureType.B
        tick, rest = divmod(
            message.timestamp.sec * SECOND + message.timestamp.nanosec - samples.at(-0.02), SECOND // 10
        )
        assert not rest
        pictures[tick] = frame.to_ndarray(format="rgb24")
    return pictures


def assert_shows(pictures, ticks):
    assert list(pictures) == list(ticks)
    assert min(psnr(picture, scene(tick)) for tick, picture in pictures.items()) > 28
