"""What to play, and a thread that decodes it ahead."""

import logging
import threading
from collections import deque
from collections.abc import Iterator, Sequence

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.clips.latched import is_carried
from smart_recorder.clips.selection import Cut
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Event, Message
from smart_recorder.core.topics import CLOCK_TOPIC, absolute_topic, is_replayed
from smart_recorder.playback.clock import RecordedClock
from smart_recorder.playback.clouds import LivoxClouds
from smart_recorder.playback.commands import is_command
from smart_recorder.playback.video import VideoImages
from smart_recorder.sources.losses import video_losses

log = logging.getLogger(__name__)

_AHEAD_BYTES = 256 << 20
_MESSAGE_OVERHEAD = 10_000  # which also bounds how many small ones wait


class Playlist:
    def __init__(
        self, source: Storage, topics: tuple[str, ...] | None, events: Sequence[Event], start: int, end: int
    ) -> None:
        self.source, self.events = source, events
        self.start, self.end = max(start, source.span[0]), min(end, source.span[1])
        if self.start > self.end:
            raise InputError(f"{source.path} has nothing in that span")
        self.clock = RecordedClock(source)
        chosen = [c for c in source.channels_matching(topics) if is_replayed(c.topic, topics)]
        named = set(map(absolute_topic, topics or ()))
        self._commands = [c for c in chosen if is_command(c) and absolute_topic(c.topic) not in named]
        chosen = [channel for channel in chosen if channel not in (*self.clock.channels, *self._commands)]
        self.channels = [c for c in chosen if c.serialization == "cdr" and absolute_topic(c.topic) != CLOCK_TOPIC]
        self.video = VideoImages(source, chosen)
        self._read = list(dict.fromkeys([*self.channels, *self.video.channels]))
        self._left_out = [channel for channel in chosen if channel not in self._read and source.counts[channel]]
        self.clouds = LivoxClouds(source, self.channels)
        self.channels += dict.fromkeys([*self.video.channels.values(), *self.clouds.channels.values()])

    def omissions(self) -> list[str]:
        """A sentence for each chosen topic that ROS 2 cannot carry, or that would command a robot."""
        causes = {
            c.topic: f"it is serialized as {c.serialization}, and only CDR can be published"
            if c.serialization != "cdr"
            else f"it is a {c.type}, not a clock"
            for c in self._left_out
        }
        causes |= {c.topic: "a robot would obey it; to play it, name it in --topics" for c in self._commands}
        return [f"{topic} is left out: {cause}" for topic, cause in sorted(causes.items())]

    def event_start(self, number: int) -> int:
        if not 1 <= number <= len(self.events):
            raise InputError(f"there is no event {number}; the recording has {len(self.events)}")
        return min(max(self.events[number - 1].begin, self.source.start), self.end)

    def messages(self, start: int) -> Iterator[Message]:
        return self.clouds.with_clouds(self.video.with_images(self._recorded(start), start))

    def _recorded(self, start: int) -> Iterator[Message]:
        """First the lead-in, of which only video is before `start`. A latched topic without one gives its first."""
        if earlier := self.clock.last_before(start):
            yield earlier._replace(time=start)
        cut = Cut(self.source, self._read, start, self.end, lambda: video_losses(self.source))
        for note in cut.notes:
            log.warning("%s", note)
        led_in = set(cut.video_topics)
        for message in cut.lead_in():
            led_in.add(message.channel.topic)
            yield message
        latched = [channel for channel in self.channels if is_carried(channel)]
        early = set()
        for topic in sorted({channel.topic for channel in latched} - led_in):
            channels = [channel for channel in latched if channel.topic == topic]
            if found := next(self.source.messages(selecting(channels, start, self.end)), None):
                yield found._replace(time=start)
                early.add(topic)
        played = selecting([*self._read, *self.clock.channels], start, self.end)
        for message in cut.with_headers(self.source.messages(played)):
            if message.channel.topic in early:
                early.remove(message.channel.topic)
            else:
                yield message


class ReadAhead:
    def __init__(self, messages: Iterator[Message]) -> None:
        self.ready: deque[Message] = deque()
        self._error: Exception | None = None
        self._given = self._taken = 0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._fill, args=(messages,), daemon=True)
        self._thread.start()

    @property
    def is_exhausted(self) -> bool:
        is_exhausted = not self._thread.is_alive() and not self.ready
        if is_exhausted and self._error:
            raise self._error
        return is_exhausted

    def pop(self) -> Message:
        message = self.ready.popleft()
        self._taken += len(message.data) + _MESSAGE_OVERHEAD
        return message

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _fill(self, messages: Iterator[Message]) -> None:
        try:
            for message in messages:
                self._given += len(message.data) + _MESSAGE_OVERHEAD
                self.ready.append(message)
                while self._given - self._taken > _AHEAD_BYTES and not self._closed.wait(0.02):
                    pass
                if self._closed.is_set():
                    return
        except Exception as error:
            self._error = error
