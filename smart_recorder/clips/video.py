"""Turns the images that `output.video` names into video, on their way into a clip or a bag."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from smart_recorder.config.schema import Output, Video
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import VIDEO_SUFFIX, absolute_topic, matches
from smart_recorder.core.units import SECOND
from smart_recorder.messages.camera_pixels import camera_pixels
from smart_recorder.messages.cdr_writer import to_cdr
from smart_recorder.messages.definitions import MessageType
from smart_recorder.messages.images import IMAGE_TYPES
from smart_recorder.messages.sensor_types import as_ros, ros_type
from smart_recorder.messages.video.encoder import EncodedFrame, VideoEncoder
from smart_recorder.messages.video.lossy import video_channel

KEY_FRAME_PERIOD = 2 * SECOND

_MAX_HELD_BYTES, _MAX_HELD_MESSAGES = 128 * 10**6, 20_000  # behind a frame that an encoder holds back


@dataclass
class _Held:
    """A message in its place in the queue. An image has a `header` for as long as it waits for its frame."""

    message: Message
    deliver: Callable[[Message], None]
    size: int
    header: tuple[int, int, str] | None = None


@dataclass
class _Stream:
    channel: Channel
    encoder: VideoEncoder
    count: int = 0
    key_time: int | None = None
    waiting: dict[int, _Held] = field(default_factory=dict)


class VideoConverter:
    """Messages come out in the order of their arrival. An image that does not become a frame comes out as it is."""

    def __init__(self, output: Output, channels: Iterable[Channel]) -> None:
        """`channels` are all that may follow."""
        assert output.video
        self.kept_exact: dict[str, str] = {}  # by topic, the first cause
        self.converted: dict[str, Channel] = {}  # by the topic of the images
        self.suspended = ""  # while this gives a cause, nothing is encoded
        self._settings: Video = output.video
        self._is_cyber = output.cyber
        self._taken = {absolute_topic(channel.topic) for channel in channels}
        self._applies: dict[Channel, bool] = {}
        self._streams: dict[str, _Stream] = {}
        self._queue: deque[_Held] = deque()
        self._held_bytes = 0

    def applies_to(self, channel: Channel) -> bool:
        if (known := self._applies.get(channel)) is None:
            known = ros_type(channel) in IMAGE_TYPES and matches(channel.topic, self._settings.topics)
            self._applies[channel] = known
        return known

    def add(self, message: Message, deliver: Callable[[Message], None]) -> None:
        """`deliver` is given the message or its frame, now or during a later call."""
        self._queue.append(held := _Held(message, deliver, len(message.data)))
        self._held_bytes += held.size
        if self.applies_to(message.channel):
            try:
                self._encode(held)
            except (InputError, ValueError) as error:
                self.kept_exact.setdefault(message.channel.topic, str(error))
        self._release()
        if self._held_bytes > _MAX_HELD_BYTES or len(self._queue) > _MAX_HELD_MESSAGES:
            self.flush()

    def flush(self) -> None:
        """Delivers all that is held. Each topic's next frame is a key frame."""
        for stream in self._streams.values():
            self._settle(stream, stream.encoder.flush())
            self._give_up(stream, stream.count)
        self._release()

    def convert(self, messages: Iterable[Message]) -> Iterator[Message]:
        ready: list[Message] = []
        for message in messages:
            self.add(message, ready.append)
            yield from ready
            ready.clear()
        self.flush()
        yield from ready

    def _encode(self, held: _Held) -> None:
        channel, time, data = held.message[:3]
        image = as_ros(channel, MessageType(channel).decode(data))
        try:
            header = int(image.header.stamp.sec), int(image.header.stamp.nanosec), str(image.header.frame_id)
            pixels = camera_pixels(channel.topic, image)
        except (AttributeError, TypeError):
            raise ValueError(f"it lacks the usual fields of {channel.type}") from None
        stream = self._stream(channel)
        if is_key := stream.key_time is None or not 0 <= time - stream.key_time < KEY_FRAME_PERIOD:
            stream.key_time = time
        number, stream.count = stream.count, stream.count + 1
        try:
            frames = stream.encoder.encode(pixels, number, key=is_key)
        except ValueError:
            self._give_up(stream, number)
            raise
        held.header, stream.waiting[number] = header, held
        self._settle(stream, frames)

    def _stream(self, images: Channel) -> _Stream:
        if self.suspended:
            raise ValueError(self.suspended)
        if self._is_cyber:
            raise ValueError("a Cyber record cannot hold a ROS message; add --format mcap")
        if absolute_topic(name := images.topic + VIDEO_SUFFIX) in self._taken:
            raise ValueError(f"the recording already has a topic {name}")
        if images.topic not in self._streams:
            settings = self._settings.encoder, self._settings.quality
            self._streams[images.topic] = _Stream(video_channel(images, *settings), VideoEncoder(*settings))
        return self._streams[images.topic]

    def _settle(self, stream: _Stream, frames: Iterable[EncodedFrame]) -> None:
        for frame in frames:
            self._give_up(stream, frame.number)
            if (held := stream.waiting.pop(frame.number, None)) and held.header:
                self.converted[held.message.channel.topic] = stream.channel
                data = to_cdr(*held.header, frame.data, "h264")
                held.message, held.header = held.message._replace(channel=stream.channel, data=data), None

    def _give_up(self, stream: _Stream, before: int) -> None:
        for number in [number for number in stream.waiting if number < before]:
            held = stream.waiting.pop(number)
            held.header = None
            self.kept_exact.setdefault(held.message.channel.topic, "the encoder gave no frame for it")

    def _release(self) -> None:
        while self._queue and self._queue[0].header is None:
            held = self._queue.popleft()
            self._held_bytes -= held.size
            held.deliver(held.message)
