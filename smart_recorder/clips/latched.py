"""The latched messages that a clip must carry to stand alone."""

from collections.abc import Hashable
from operator import attrgetter

from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.core.topics import CLIPS_TOPIC, INTERVALS_TOPIC
from smart_recorder.messages.definitions import MessageType

MAX_PAYLOADS, MAX_BYTES = 100, 64 * 10**6

_LOGS = ("/rosout", INTERVALS_TOPIC, CLIPS_TOPIC)  # latched, but a history and not a state


def is_carried(channel: Channel) -> bool:
    return (channel.latched_publishers > 0 or channel.is_static_tf) and channel.topic not in _LOGS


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
        if channel.latched_publishers <= 1 and not channel.is_static_tf:
            held.clear()
        held.pop(message.data, None)
        held[message.data] = message
        while len(held) > 1 and (len(held) > MAX_PAYLOADS or sum(len(m.data) for m in held.values()) > MAX_BYTES):
            del held[next(iter(held))]

    def messages(self) -> list[Message]:
        """In the order they arrived."""
        unique = {id(message): message for held in self._topics.values() for message in held.values()}
        return sorted(unique.values(), key=attrgetter("order"))

    def copies(self, time: int) -> list[Message]:
        """For the start of a clip. Each has its topic's newest QoS, which lists all the publishers."""
        copies = []
        for message in self.messages():
            newest = self._channels[message.channel.topic]
            copies.append(
                message._replace(time=time, channel=newest if newest.type == message.channel.type else message.channel)
            )
        return copies


def _child_frames(message: Message) -> list[str]:
    if not message.channel.is_static_tf:
        return []
    try:
        return [transform.child_frame_id for transform in MessageType(message.channel).decode(message.data).transforms]
    except (InputError, ValueError, AttributeError):
        return []
