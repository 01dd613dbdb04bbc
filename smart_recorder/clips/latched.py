"""The latched messages that a clip must carry to stand alone."""

from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import CLIPS_TOPIC, EVENT_TOPICS, is_own
from smart_recorder.hyperframe.scanner import Frame
from smart_recorder.hyperframe.segment.reader import ChannelFilter, SegmentReader
from smart_recorder.messages.definitions import MessageType

MAX_PAYLOADS, MAX_BYTES = 100, 64 * 10**6


def is_carried(channel: Channel) -> bool:
    if not channel.latched_publishers and not channel.is_static_tf:
        return False
    return channel.topic != "/rosout" and not is_own(channel.topic, *EVENT_TOPICS, CLIPS_TOPIC)  # logs, not states


def holds_one_message(channel: Channel) -> bool:
    return channel.latched_publishers <= 1 and not channel.is_static_tf


class LatchedStore:
    def __init__(self) -> None:
        self._topics: dict[str, dict[Hashable, Message]] = {}
        self._channels: dict[str, Channel] = {}

    def add(self, message: Message) -> None:
        channel = self._channels[message.channel.topic] = message.channel
        held = self._topics.setdefault(channel.topic, {})
        if children := _child_frames(message):
            held |= dict.fromkeys(children, message)
            return
        if holds_one_message(channel):
            self._topics[channel.topic] = {None: message}  # spares hashing each frame of a latched camera
            return
        if only := held.pop(None, None):
            held[only.data] = only
        held.pop(message.data, None)
        held[message.data] = message
        while len(held) > 1 and (len(held) > MAX_PAYLOADS or sum(len(m.data) for m in held.values()) > MAX_BYTES):
            del held[next(iter(held))]

    def holds(self, message: Message) -> bool:
        """Whether the same bytes are part of its topic's state."""
        return any(held.data == message.data for held in self._topics.get(message.channel.topic, {}).values())

    def messages(self) -> list[Message]:
        """In the order they arrived."""
        unique = {id(message): message for held in self._topics.values() for message in held.values()}
        return sorted(unique.values(), key=attrgetter("order", "time"))

    def state(self) -> list[Message]:
        """The messages, each with its topic's newest QoS, which lists all the publishers."""
        state = []
        for message in self.messages():
            newest = self._channels[message.channel.topic]
            state.append(
                message._replace(channel=newest) if newest.canonical_type == message.channel.canonical_type else message
            )
        return state

    def copies(self, time: int) -> list[Message]:
        """The state, to be sent or stored again at `time`."""
        return [message._replace(time=time) for message in self.state()]


def frames_with_state(
    segments: Sequence[SegmentReader], time: int
) -> Iterator[tuple[SegmentReader, Frame, ChannelFilter]]:
    """What to read, in order, for the latched state of the hyperframes that end before this steady time.

    It leaves out what a later message replaces, so a latched camera is not decoded from its start.
    """
    found: list[tuple[SegmentReader, Frame, ChannelFilter]] = []
    replaced: set[str] = set()
    for segment in reversed(segments):
        carried = {number: channel for number, channel in segment.channels.items() if is_carried(channel)}
        for frame in reversed(segment.frames if carried else ()):
            if frame.end + frame.offset < time:
                present = (carried[entry.channel] for entry in frame.entries if entry.channel in carried)
                if wanted := {channel for channel in present if channel.topic not in replaced}:
                    found.append((segment, frame, wanted.__contains__))
                    replaced |= {channel.topic for channel in wanted if holds_one_message(channel)}
    return reversed(found)


def _child_frames(message: Message) -> list[str]:
    if not message.channel.is_static_tf:
        return []
    try:
        return [transform.child_frame_id for transform in MessageType(message.channel).decode(message.data).transforms]
    except (InputError, ValueError, AttributeError):
        return []
