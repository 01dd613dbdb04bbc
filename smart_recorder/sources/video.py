"""A recording's video topics, with access to any of their pictures."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.model import Channel
from smart_recorder.core.topics import absolute_topic
from smart_recorder.messages.definitions import MessageType
from smart_recorder.messages.video.bitstreams import Picture
from smart_recorder.messages.video.decoder import MAX_DELAY, DecodedFrame, VideoDecoder, can_start_at, image_channel
from smart_recorder.messages.video.packets import is_video, may_be_video, video_packet

_STARTS_TRIED = 3  # some pictures just after a start need those before it
_REFRESHES = 2  # with intra refresh, encoders promise a whole picture sooner than they give it
_FRAMES_KEPT = 8


def video_channels(source: Storage) -> list[Channel]:
    """A topic of images counts if its first message is video."""

    def holds_video(channel: Channel) -> bool:
        first = next(source.messages(selecting([channel])), None)
        return first is not None and video_packet(first) is not None

    return [c for c, count in source.counts.items() if count and may_be_video(c) and (is_video(c) or holds_video(c))]


def video_tracks(source: Storage) -> dict[str, "VideoTrack"]:
    channels = video_channels(source)
    topics = sorted({absolute_topic(channel.topic) for channel in channels})
    return {topic: VideoTrack(source, [c for c in channels if absolute_topic(c.topic) == topic]) for topic in topics}


@dataclass
class _Index:
    times: list[int] = field(default_factory=list)  # of all messages, whose numbers are their places here
    stamps: dict[int, int] = field(default_factory=dict)  # of those that begin a picture
    starts: list[int] = field(default_factory=list)
    key_frames: set[int] = field(default_factory=set)  # the other starts are recovery points
    headers: list[dict[tuple[int, int], bytes]] = field(default_factory=list)  # those known at each start
    is_sliced: bool = False  # whether a picture may go on in further messages


class VideoTrack:
    """It decodes from the key frame before a picture, or goes on from the picture that was asked for last."""

    def __init__(self, source: Storage, channels: list[Channel]) -> None:
        self.topic = absolute_topic(channels[0].topic)
        self._source, self._channels = source, channels
        self._cursor: Iterator[DecodedFrame | None] = iter(())
        self._start = self._reached = self._trusted_from = -1
        self._recent: dict[int, DecodedFrame] = {}
        self._fault = ""

    @property
    def stamps(self) -> dict[int, int]:
        """Maps each picture's number to its stamp. The time at which it was received stands in for a missing one."""
        return self._index.stamps

    def time_of(self, number: int) -> int:
        return self._index.times[number]

    def first_key_frame(self) -> int:
        """Or the first picture, if there is none."""
        return next((number for number in self._index.starts if number in self.stamps), min(self.stamps, default=0))

    def image(self, number: int) -> Any:
        """As a sensor_msgs/Image. Raises ValueError with the cause, or InputError without PyAV."""
        if number not in self.stamps:
            raise ValueError("its messages hold no video that can be read")
        last = bisect_right(self._index.starts, number) - 1
        self._trusted_from = self._index.starts[last] if last >= 0 else 0
        for _ in range(_REFRESHES):
            last -= last > 0 and self._index.starts[last] not in self._index.key_frames
        places = range(last, max(-1, last - _STARTS_TRIED), -1) if last >= 0 else [-1]
        if not any(self._reaches(number, place) for place in places):
            raise ValueError(f"its video does not decode there ({self._fault or 'earlier frames are missing'})")
        return MessageType(image_channel(self.topic)).decode(self._recent[number].as_image())

    @cached_property
    def _index(self) -> _Index:
        index = _Index()
        headers: dict[tuple[int, int], bytes] = {}
        for number, message in enumerate(self._source.messages(selecting(self._channels))):
            index.times.append(message.time)
            if packet := video_packet(message):
                headers = headers | packet.contents.headers
                if packet.contents.picture not in (Picture.NONE, Picture.PART):
                    index.stamps[number] = packet.stamp or message.time
                if packet.contents.picture is Picture.PART or packet.contents.starts_midway:
                    index.is_sliced = True
                if packet.is_key_frame:
                    index.key_frames.add(number)
                if can_start_at(packet):
                    index.starts.append(number)
                    index.headers.append(headers)
        return index

    def _reaches(self, number: int, place: int) -> bool:
        start = self._index.starts[place] if place >= 0 else 0
        if 0 <= self._start <= start <= self._reached + 1 and self._advance_to(number):
            return True
        decoder = VideoDecoder(self._index.headers[place] if place >= 0 else None, is_sliced=self._index.is_sliced)
        self._start, self._cursor = start, self._frames(decoder, start)
        self._reached = start - 1
        return self._advance_to(number)

    def _advance_to(self, number: int) -> bool:
        if number in self._recent:
            return True
        for frame in self._cursor:
            if frame and frame.number >= self._trusted_from:
                self._recent[frame.number] = frame
                if len(self._recent) > _FRAMES_KEPT:
                    del self._recent[next(iter(self._recent))]
            if number in self._recent or self._reached > number + MAX_DELAY:
                break
        return number in self._recent

    def _frames(self, decoder: VideoDecoder, start: int) -> Iterator[DecodedFrame | None]:
        """With a None after each message, so that the search for a lost picture can end."""
        time = self._index.times[start]
        messages = self._source.messages(selecting(self._channels, time))
        for number, message in enumerate(messages, bisect_left(self._index.times, time)):
            self._reached = number
            if number >= start and (packet := video_packet(message)):
                yield from decoder.decode(packet, number)
                self._fault = decoder.fault
            yield None
        yield from decoder.flush()
        self._fault = decoder.fault
