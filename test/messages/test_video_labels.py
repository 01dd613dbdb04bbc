"""Video is told by its bytes, whatever its label says and however it is cut into messages."""

import numpy as np
import pytest

from smart_recorder.clips.pauses import REQUEST, Pause
from smart_recorder.clips.plan import SteadyEvent
from smart_recorder.clips.selection import asked_spans
from smart_recorder.core.model import Event, Message
from smart_recorder.messages.video.packets import video_packet
from smart_recorder.sources import open_source
from smart_recorder.sources.video import video_tracks

from support import samples
from support.bags import write_bag
from support.video_streams import STREAMS, encoded, video_channel, video_payload

RAW = samples.channel("/camera", "sensor_msgs/Image")


def image(data, encoding, side=64):
    return samples.message(RAW, 0, encoding=encoding, width=side, height=side, data=np.frombuffer(data, np.uint8))


def track_of(folder, pieces):
    channel, times = video_channel("image"), [samples.at(n / 10) for n in range(len(pieces))]
    payloads = (video_payload("image", "h264", data, time) for data, time in zip(pieces, times, strict=True))
    bag = write_bag(folder, [Message(channel, time, data, time) for time, data in zip(times, payloads, strict=True)])
    return video_tracks(open_source(bag))[channel.topic]


@pytest.mark.parametrize("label", ["h264", "hevc", "bgr8", ""])
@pytest.mark.parametrize("name", ["h264", "h264_open", "h265", "h265_open"])
def test_the_bytes_name_the_codec(name, label):
    assert {video_packet(image(data, label, 640)).codec for data, _ in encoded(name)} == {STREAMS[name][0]}


def test_pictures_are_no_video():
    assert video_packet(image(b"\0\0\0\1\x65" + bytes(64 * 64 - 5), "mono8")) is None
    assert video_packet(image(b"\xff\xd8\xff\xe0", "h264")) is None


def test_a_picture_in_several_messages_is_joined(tmp_path):
    packets = [data for data, _ in encoded("h264")]
    whole = track_of(tmp_path / "whole", packets)
    split = track_of(tmp_path / "split", [piece for data in packets for piece in (data[:-5], data[-5:])])
    assert [split.image(n).data.tobytes() for n in split.stamps] == [
        whole.image(n).data.tobytes() for n in whole.stamps
    ]


def test_slices_that_ignore_the_pictures_give_none(tmp_path):
    stream = b"".join(data for data, _ in encoded("h264"))
    track = track_of(tmp_path / "bag", [stream[start : start + 1000] for start in range(0, len(stream), 1000)])
    assert track.stamps
    for number in track.stamps:
        with pytest.raises(ValueError, match="do not begin and end where its pictures do"):
            track.image(number)


def test_the_name_of_a_camera_covers_its_video():
    pause, event = Pause(0, 9, ("/camera",), REQUEST), SteadyEvent(Event("a", "a", "", 5, 0, 9, keep=("/camera",)))
    for topic, is_covered in (("/camera/h264", True), ("/camera/info", False), ("/rear/h264", False)):
        assert (pause.applies_to(topic), asked_spans([event], topic).touches(5, 5)) == (is_covered, is_covered)
