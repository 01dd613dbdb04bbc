"""The channels of the video that we encode.

A comment in the definition says that such a channel is lossy, so the fact survives every later copy and cut.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from smart_recorder.core.model import VOLATILE, Channel
from smart_recorder.core.topics import VIDEO_SUFFIX
from smart_recorder.messages.definitions import SEPARATOR

VIDEO_TYPE = "foxglove_msgs/msg/CompressedVideo"

_FIELDS = f"""\
builtin_interfaces/Time timestamp
string frame_id
uint8[] data
string format
{SEPARATOR}MSG: builtin_interfaces/Time
int32 sec
uint32 nanosec
"""
_COMMENT = "# Lossy: smart_recorder encoded this from images, with {} at quality {}.\n"
_STATED = re.compile(_COMMENT.format(r"(\S+)", r"(\d\d?)"))


@dataclass(frozen=True)
class Lossy:
    """How a video topic was made from the images on `source`."""

    source: str
    encoder: str
    quality: int

    def describe(self) -> str:
        topic = self.source + VIDEO_SUFFIX
        return f"{topic} is lossy video of {self.source}, from {self.encoder} at quality {self.quality}"


def video_channel(images: Channel, encoder: str, quality: int) -> Channel:
    """It is never latched, since its last message alone is no picture."""
    definition = _COMMENT.format(encoder, quality) + _FIELDS
    qos = tuple(offer._replace(durability=VOLATILE) for offer in images.qos)
    return Channel(images.topic + VIDEO_SUFFIX, VIDEO_TYPE, definition, "ros2msg", qos=qos, large=images.large)


def lossy_topics(channels: Iterable[Channel]) -> dict[str, Lossy]:
    return {
        channel.topic: Lossy(channel.topic.removesuffix(VIDEO_SUFFIX), found[1], int(found[2]))
        for channel in channels
        if channel.topic.endswith(VIDEO_SUFFIX) and (found := _STATED.match(channel.definition))
    }
