"""Which messages are video, and what they hold. Nothing here needs a video decoder."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.units import SECOND
from smart_recorder.messages.definitions import SEPARATOR, MessageType
from smart_recorder.messages.video.bitstreams import PARSERS, Contents, Picture, codec_of, contents_of

_THEORA = "theora_image_transport/msg/Packet"
_IMAGES = "CompressedImage", "Image", "RawImage"
_PICTURE_FILES = {b"\xff\xd8\xff": "mjpeg", b"\x89PNG": "png"}  # by their first bytes, under FFmpeg's names
_CODEC_NAMES = {
    "h264": r"[hx]\.?264|\bavc",
    "h265": r"[hx]\.?265|hevc|\bhvc1|\bhev1",
    "vp9": r"vp0?9",
    "vp8": r"vp0?8|libvpx",
    "av1": r"av0?1|rav1e",
    "theora": r"theora",
}
_TIME = f"{SEPARATOR}MSG: builtin_interfaces/Time\nint32 sec\nuint32 nanosec\n"
_HEADER = f"{SEPARATOR}MSG: std_msgs/Header\nbuiltin_interfaces/Time stamp\nstring frame_id\n{_TIME}"
# For bags that store no definitions. FFMPEGPacket has had three layouts.
_LAYOUTS = {
    "CompressedVideo": ["builtin_interfaces/Time timestamp,string frame_id,uint8[] data,string format"],
    "FFMPEGPacket": [
        "std_msgs/Header header,int32 w,int32 h,string encoding,uint64 pts,uint8 flags,bool is_bigendian,uint8[] data",
        "std_msgs/Header header,uint8[] data,int32 w,int32 h,string encoding,uint64 pts,uint8 flags",
        "std_msgs/Header header,uint8[] data,int32 w,int32 h,string encoding",
    ],
    "Packet": ["std_msgs/Header header,uint8[] data,int32 b_o_s,int32 e_o_s,int64 granulepos,int64 packetno"],
}


@dataclass(frozen=True)
class VideoPacket:
    """`codec` is h264, h265, vp8, vp9, av1 or theora, or else the message's own word. `stamp` is 0 if it has none."""

    codec: str
    data: bytes
    stamp: int
    frame_id: str
    is_flagged_key: bool = False  # by the sender, which counts only for a codec that we cannot look into

    @cached_property
    def contents(self) -> Contents:
        if self.codec in PARSERS:
            return contents_of(self.codec, self.data)
        return Contents(Picture.KEY if self.is_flagged_key else Picture.DELTA)

    @property
    def is_key_frame(self) -> bool:
        """Whether its picture decodes from the codec's headers alone."""
        return self.contents.picture in (Picture.KEY, Picture.OPEN_KEY)


def _short_name(channel: Channel) -> str:
    return channel.canonical_type.replace(".", "/").rpartition("/")[2]


def is_video(channel: Channel) -> bool:
    """Whether its type holds nothing but video."""
    return _short_name(channel) in ("CompressedVideo", "FFMPEGPacket") or channel.canonical_type == _THEORA


def may_be_video(channel: Channel) -> bool:
    """Of an image, only `video_packet` can tell."""
    return is_video(channel) or _short_name(channel) in _IMAGES


@lru_cache(maxsize=256)
def codec_named(text: str) -> str:
    """The codec that a format or an encoder's name stands for, such as `hevc_nvenc` or `h264;nv12;bgr8`, if any."""
    return next((codec for codec, pattern in _CODEC_NAMES.items() if re.search(pattern, text.lower())), "")


def video_packet(message: Message) -> VideoPacket | None:
    """None if the message is not video, or cannot be read."""
    if not may_be_video(channel := message.channel):
        return None
    from smart_recorder.messages.sensor_types import video_fields  # which brings numpy

    with suppress(InputError, AttributeError, OverflowError, TypeError, ValueError):
        fields = video_fields(_decoded(message))
        if fields.holds_pixels:
            return None
        data = fields.data.tobytes()
        still = next((name for magic, name in _PICTURE_FILES.items() if data.startswith(magic)), "")
        if channel.canonical_type == _THEORA:
            codec = "theora"
        else:  # drivers mislabel their streams, so the label counts only where the bytes say nothing
            codec = still or codec_of(data) or codec_named(fields.format[:200])
        if (codec and not still) or is_video(channel):
            stamp = fields.header.stamp.sec * SECOND + fields.header.stamp.nanosec
            is_key = bool(fields.flags & 1) or bool(still)
            return VideoPacket(codec or fields.format, data, stamp, fields.header.frame_id, is_key)
    return None


def _decoded(message: Message) -> Any:
    *others, last = _message_types(message.channel)
    return next((kind for kind in others if kind.fits(message.data)), last).decode(message.data)


@lru_cache(maxsize=256)
def _message_types(channel: Channel) -> list[MessageType]:
    if channel.definition or channel.serialization != "cdr" or not is_video(channel):
        return [MessageType(channel)]
    texts = (fields.replace(",", "\n") + "\n" + _HEADER for fields in _LAYOUTS[_short_name(channel)])
    return [MessageType(replace(channel, definition=text, definition_encoding="ros2msg")) for text in texts]
