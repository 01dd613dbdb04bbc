"""A recording's own /clock, which its stamps follow, and which playback therefore must not replace."""

from collections import deque

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Message
from smart_recorder.core.topics import CLOCK_TOPIC, absolute_topic
from smart_recorder.core.units import SECOND, stamp_time
from smart_recorder.messages.sensor_types import ros_type
from smart_recorder.sources.sensors import sensor_content

_CLOCK_TYPE = "rosgraph_msgs/msg/Clock"


def reading(message: Message) -> int | None:
    """None if the message cannot be decoded."""
    try:
        return stamp_time(sensor_content(message).clock)
    except InputError:
        return None


class RecordedClock:
    """`channels` is empty if the recording has no clock."""

    def __init__(self, source: Storage) -> None:
        self._source = source
        self.channels = [
            channel
            for channel, count in source.counts.items()
            if count and absolute_topic(channel.topic) == CLOCK_TOPIC and ros_type(channel) == _CLOCK_TYPE
        ]

    def last_before(self, time: int) -> Message | None:
        """It looks back in growing steps, so that a seek does not read the recording from its start."""
        end, reach = time - 1, SECOND
        while self.channels and end >= self._source.span[0]:
            if found := deque(self._source.messages(selecting(self.channels, end - reach, end)), maxlen=1):
                return found[0]
            end, reach = end - reach - 1, 4 * reach
        return None

    def reading_at(self, time: int) -> int | None:
        """The last one up to `time`, or else the first."""
        if not self.channels:
            return None
        message = self.last_before(time + 1) or next(self._source.messages(selecting(self.channels)), None)
        return reading(message) if message else None
