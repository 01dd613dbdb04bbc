"""Which messages go first when the spool cannot take them all."""

from collections.abc import Callable, Iterable

from smart_recorder.core.batch import Batch
from smart_recorder.core.model import Channel
from smart_recorder.core.topics import EVENT_TOPICS, is_own
from smart_recorder.core.units import SECOND
from smart_recorder.hyperframe.packing import Window
from smart_recorder.hyperframe.subframe import SubFrame

# How much of the queue a channel's messages may fill. The last part is for messages that will not come again.
Shares = Callable[[Channel], float]
LARGE_SHARE, _SMALL_SHARE, _WHOLE_QUEUE = 0.75, 0.95, 1.0

_STREAM_PERIOD = 10 * SECOND


class Priorities:
    """A large latched message is precious if it is a map sent once, and not if it is one frame of a stream."""

    def __init__(self) -> None:
        self._last_seen: dict[str, int] = {}

    def of(self, window: Window) -> Shares:
        streaming = set()
        for message in Batch.of(window.messages).where(lambda channel: channel.large and channel.latched_publishers):
            topic, time = message.channel.topic, message.time + window.offset
            if topic in self._last_seen and abs(time - self._last_seen[topic]) < _STREAM_PERIOD:
                streaming.add(topic)
            self._last_seen[topic] = time

        def share(channel: Channel) -> float:
            if is_own(channel.topic, *EVENT_TOPICS) or (channel.latched_publishers and channel.topic not in streaming):
                return _WHOLE_QUEUE
            return LARGE_SHARE if channel.large else _SMALL_SHARE

        return share


class LatchedDrops:
    """After a latched topic's newest message is dropped, every clip has a stale state of it until the next one."""

    def __init__(self) -> None:
        self._stale: set[str] = set()

    def notes(self, newly_stale: set[str]) -> dict[str, str]:
        """By topic."""
        return {t: f"the newest latched message of {t} was dropped" for t in sorted(self._stale | newly_stale)}

    def update(self, written: Iterable[SubFrame], newly_stale: set[str]) -> None:
        if self._stale:
            self._stale -= {subframe.channel.topic for subframe in written}
        self._stale |= newly_stale
