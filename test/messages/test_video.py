import random
from dataclasses import replace

import pytest

from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.video.bitstreams import PARSERS, REQUIRED_HEADERS, Picture, contents_of
from smart_recorder.messages.video.packets import codec_named, video_packet

from support.video_streams import CARRIERS, STREAMS, encoded, video_channel, video_payload


def packet_of(carrier, codec, data, flags=0, **changes):
    channel = replace(video_channel(carrier), **changes)
    return video_packet(Message(channel, 0, video_payload(carrier, codec, data, 5 * 10**9 + 7, flags), 0))


@pytest.mark.parametrize("name", STREAMS)
def test_key_frames_are_those_that_the_encoder_names(name):
    codec, stream = STREAMS[name][0], encoded(name)
    packets = [packet_of("foxglove", codec, data) for data, _ in stream]
    assert [p.is_key_frame or p.contents.recovery is not None for p in packets] == [is_key for _, is_key in stream]
    assert 1 < sum(is_key for _, is_key in stream) < 10
    assert {kind for kind, _ in packets[0].contents.headers} == REQUIRED_HEADERS.get(codec, set())
    assert any(p.contents.picture is Picture.LEADING for p in packets) == name.endswith("_open")


@pytest.mark.parametrize("carrier", CARRIERS)
@pytest.mark.parametrize("changes", [{}, {"definition": "", "definition_encoding": ""}])
def test_every_carrier_gives_its_fields_with_or_without_a_definition(carrier, changes):
    packet = packet_of(carrier, "libx264", b"\0\0\1\x65\x88", **changes)
    assert packet.codec == ("theora" if carrier == "theora" else "h264")
    assert (packet.data, packet.stamp, packet.frame_id) == (b"\0\0\1\x65\x88", 5 * 10**9 + 7, "camera")
    assert packet.is_key_frame


def test_json_carries_the_bitstream_as_base64():
    text = b'{"timestamp": {"sec": 5, "nsec": 7}, "frame_id": "camera", "format": "h264", "data": "AAABZYg="}'
    packet = video_packet(Message(Channel("/v", "foxglove.CompressedVideo", serialization="json"), 0, text, 0))
    assert (packet.data, packet.stamp, packet.is_key_frame) == (b"\0\0\1\x65\x88", 5 * 10**9 + 7, True)


def test_names_of_codecs():
    names = ["H.264", "h264;nv12;bgr8;bgr8", "hevc_nvenc", "libx265", "libvpx-vp9", "libvpx", "libsvtav1", "rgb8; png"]
    assert list(map(codec_named, names)) == ["h264", "h264", "h265", "h265", "vp9", "vp8", "av1", ""]
    assert packet_of("image", "bgr8; jpeg compressed bgr8", b"\xff\xd8") is None


def test_the_senders_flag_counts_only_for_an_unknown_codec():
    assert [packet_of("ffmpeg", "mpeg4", b"x", flags).is_key_frame for flags in (0, 1)] == [False, True]
    assert not packet_of("ffmpeg", "h264", b"\0\0\1\x41\x9a", 1).is_key_frame


def test_units_may_follow_their_lengths():
    found = contents_of("h264", b"\0\0\0\2\x68\xce" + b"\0\0\1\2\x65\x88" + b"\1" * 256)
    assert (found.picture, list(found.headers)) == (Picture.KEY, [(8, 0)])


def test_any_bytes_can_be_looked_at():
    chance = random.Random(0)
    for codec in PARSERS:
        for _ in range(500):
            data = b"".join(chance.choice([b"\0\0\1", b"\0", b"\xff", chance.randbytes(2)]) for _ in range(8))
            assert contents_of(codec, data[: chance.randrange(20)]).picture in Picture
    assert video_packet(Message(video_channel("ffmpeg"), 0, b"\0\1\0\0junk", 0)) is None
