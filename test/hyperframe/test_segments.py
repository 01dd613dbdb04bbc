import numpy as np
import pytest

from smart_recorder.core.model import Message
from smart_recorder.hyperframe.codecs import CODECS
from smart_recorder.hyperframe.packing import Window, WindowCoder
from smart_recorder.hyperframe.segment.reader import SegmentReader
from smart_recorder.hyperframe.segment.writer import SegmentWriter

from support import samples, segments, spec_reader


@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_restores_every_message(tmp_path, codec):
    path, messages = segments.write(tmp_path, codec)
    assert segments.read(path) == (messages, [])


@pytest.mark.parametrize("codec", CODECS)
def test_the_specification_is_enough_to_write_a_reader(tmp_path, codec):
    path, messages = segments.write(tmp_path, codec)
    assert spec_reader.read_segment(path) == [
        (m.order, m.channel.topic, m.time, m.publish_time, m.data) for m in messages
    ]


def test_a_segment_can_be_followed_while_it_grows(tmp_path):
    path, messages = segments.write(tmp_path, "fast")
    content = path.read_bytes()
    growing = tmp_path / "growing.hyf"
    reader = SegmentReader(growing)
    for size in [*range(0, len(content), 211), len(content)]:
        growing.write_bytes(content[:size])
        reader.scan(final=False)
    assert [message for frame in reader.frames for message in reader.read(frame)] == messages
    assert (reader.closed, reader.damage) == (True, [])


def test_the_time_index_finds_just_the_frames_of_a_span(tmp_path):
    path, _ = segments.write(tmp_path, "zstd")
    reader = SegmentReader(path).scan_between(samples.at(1.2), samples.at(1.8))
    assert [frame.start for frame in reader.frames] == [samples.at(1)]
    assert {message.time // 10**9 for message in reader.read(reader.frames[0])} == {samples.at(1) // 10**9}


def test_fast_beats_zstd_on_points():
    message = Message(segments.CLOUD, 0, samples.cloud(samples.wavy_points(20000)), 0)
    fast, plain = (WindowCoder().encode([message], codec)[0].size for codec in ("fast", "zstd"))
    assert fast < 0.85 * plain


def test_headers_carry_the_raster_size_and_the_sensor_time():
    data = samples.image(np.zeros((48, 64, 3), np.uint8), "rgb8", header__stamp=samples.stamp(12_000_000_345))
    (subframe,) = WindowCoder().encode([Message(segments.IMAGE, 5, data, 0)], "fast")
    assert (subframe.header.width, subframe.header.height, subframe.sensor_time) == (64, 48, 12_000_000_345)


def test_extreme_times_come_back(tmp_path):
    messages = [Message(segments.TEXT, 5 + n, b"", sent, n) for n, sent in enumerate([-(2**63), 2**63 - 1, 0])]
    writer = SegmentWriter(tmp_path / "0_0.hyf")
    writer.write_window(Window(5, 7), WindowCoder().encode(messages, "fast"))
    writer.close()
    assert segments.read(writer.path) == (messages, [])


def test_a_segment_is_never_overwritten(tmp_path):
    path, _ = segments.write(tmp_path, "none")
    with pytest.raises(FileExistsError):
        SegmentWriter(path)
