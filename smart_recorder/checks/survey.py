"""Measures each topic of a running robot or of a recording: its rate, its size and how well it compresses."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.config.default_topics import ODOMETRY_TYPE
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import absolute_topic
from smart_recorder.core.typical_size import TypicalSize
from smart_recorder.core.units import FOREVER, SECOND, nanoseconds
from smart_recorder.hyperframe.packing import WindowCoder
from smart_recorder.messages.definitions import MessageType

_SAMPLE_BYTES, _SAMPLE_MESSAGES = 4 << 20, 500  # of each topic
_SAMPLE_TIME = 3 * SECOND
_SPEED_PERIOD = SECOND // 5


@dataclass
class TopicSurvey:
    """What has been seen of one topic. Sizes are of the serialized messages."""

    channel: Channel
    count: int = 0
    bytes: int = 0
    first: int = FOREVER
    last: int = -FOREVER
    first_size: int = 0
    top_speed: float = 0.0  # in m/s, if it is odometry
    samples: list[Message] = field(default_factory=list)
    _sample_bytes: int = 0
    _speed_read_at: int = -FOREVER

    @property
    def mean_size(self) -> float:
        return self.bytes / self.count if self.count else 0.0

    @property
    def typical_size(self) -> int:
        """The size by which the topic gets its class."""
        return TypicalSize(self.first_size, max(0, self.bytes - self.first_size), max(0, self.count - 1)).value

    @property
    def has_enough_samples(self) -> bool:
        return self._sample_bytes >= _SAMPLE_BYTES or len(self.samples) >= _SAMPLE_MESSAGES

    def rate(self, seconds: float) -> float:
        """Gives the messages a second. `seconds` is the length of the whole survey."""
        span = (self.last - self.first) / SECOND
        if self.count > 1 and span > seconds / 2:
            return (self.count - 1) / span
        is_state = self.count <= self.channel.latched_publishers
        return self.count / seconds if seconds and not is_state else 0.0

    def stored_share(self, codec: str, window: float) -> float:
        """Gives the stored bytes for each byte of messages, when they are coded in windows of so many seconds."""
        coder = WindowCoder()
        windows = groupby(self.samples, key=lambda message: message.time // nanoseconds(window))
        stored = sum(subframe.size for _, messages in windows for subframe in coder.encode([*messages], codec))
        return stored / self._sample_bytes if self._sample_bytes else 1.0

    def note_size(self, time: int, size: int) -> None:
        self.count += 1
        self.bytes += size
        self.last = max(self.last, time)
        if time < self.first:
            self.first, self.first_size = time, size

    def note_content(self, message: Message) -> None:
        if not self.has_enough_samples:
            self.samples.append(message)
            self._sample_bytes += len(message.data)

    def note_speed(self, message: Message) -> None:
        if self.channel.canonical_type != ODOMETRY_TYPE or message.time < self._speed_read_at + _SPEED_PERIOD:
            return
        self._speed_read_at = message.time
        with contextlib.suppress(InputError, ValueError, AttributeError):
            speed = abs(MessageType(message.channel).decode(message.data).twist.twist.linear.x)
            self.top_speed = max(self.top_speed, speed if math.isfinite(speed) else 0)


@dataclass
class Survey:
    """`topics` go by their absolute names, and `seconds` is how long they were watched."""

    topics: dict[str, TopicSurvey] = field(default_factory=dict)
    seconds: float = 0.0

    def of(self, channel: Channel) -> TopicSurvey:
        if (name := absolute_topic(channel.topic)) not in self.topics:
            self.topics[name] = TopicSurvey(channel)
        return self.topics[name]

    def add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            topic = self.of(message.channel)
            topic.note_size(message.time, len(message.data))
            topic.note_content(message)
            topic.note_speed(message)


def survey_recording(source: Storage) -> Survey:
    """Takes the sizes from the indexes. It reads only the odometry, and a few seconds of the rest."""
    survey = Survey(seconds=max(0, source.end - source.start) / SECOND)
    for channel, time, size in source.sizes(exact=False):
        survey.of(channel).note_size(time, size)
    present = [channel for channel, count in source.counts.items() if count]
    for start in ((source.start + source.end - _SAMPLE_TIME) // 2, source.start):
        unsampled = [channel for channel in present if not survey.of(channel).samples]
        for message in source.messages(selecting(unsampled, start, start + _SAMPLE_TIME)) if unsampled else ():
            survey.of(message.channel).note_content(message)
    if odometry := [channel for channel in source.counts if channel.canonical_type == ODOMETRY_TYPE]:
        for message in source.messages(selecting(odometry)):
            survey.of(message.channel).note_speed(message)
    return survey
