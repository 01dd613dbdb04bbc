"""Publishes recorded bytes as their original topics."""

import logging
from collections.abc import Container
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from smart_recorder.config.schema import is_bulky
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import BEST_EFFORT, Channel
from smart_recorder.core.topics import absolute_topic
from smart_recorder.messages.definitions import MessageType
from smart_recorder.messages.layouts import same_layout
from smart_recorder.nodes.definitions import definition, message_class

log = logging.getLogger(__name__)

_DEPTH, _BULKY_DEPTH, _SHARED_LATCH_DEPTH = 1000, 20, 100


def _profile(channel: Channel) -> QoSProfile:
    """One publisher stands for all the original ones, so it offers the most that any of them did."""
    is_reliable = not channel.qos or any(offer.reliability != BEST_EFFORT for offer in channel.qos)
    is_latched = channel.is_static_tf or channel.latched_publishers > 0
    if channel.is_static_tf or channel.latched_publishers > 1:
        depth = _SHARED_LATCH_DEPTH
    elif is_latched:
        depth = max(1, channel.qos[0].depth)
    else:
        depth = _BULKY_DEPTH if is_bulky(channel.type) else _DEPTH
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE,
    )


class _Checked:
    """Publishes only what fits the installed type. Once a message has borne out its channel's definition, all do."""

    def __init__(self, publisher: Any, channel: Channel, installed: MessageType, *, is_defined: bool) -> None:
        self._publisher, self._topic, self._installed = publisher, channel.topic, installed
        self._is_defined, self._is_trusted, self._has_warned = is_defined, False, False

    def publish(self, data: bytes) -> None:
        if self._is_trusted or self._installed.fits(data):
            self._is_trusted = self._is_defined
            self._publisher.publish(data)
        elif not self._has_warned:
            self._has_warned = True
            log.warning("messages on %s are left out: they do not fit the installed type", self._topic)


class Publishers:
    def __init__(self, node: Node, prefix: str = "", decoded: Container[Channel] = ()) -> None:
        """`decoded` is the video that is published as images too."""
        self._node, self._prefix, self._decoded = node, prefix, decoded
        self.by_topic: dict[tuple[str, str], Any] = {}
        self._by_layout: dict[tuple[str, ...], _Checked | None] = {}

    def publisher(self, channel: Channel) -> Any:
        """None, after one warning, for a channel that cannot be published here."""
        key = channel.topic, channel.type, channel.serialization, channel.definition
        if key not in self._by_layout:
            try:
                self._by_layout[key] = self._create(channel)
            except Exception as error:  # also an invalid name, or a second type on the topic
                fate = "is published only as images" if channel in self._decoded else "is left out"
                log.warning("%s %s: %s", channel.topic, fate, str(error).partition("\n")[0])
                self._by_layout[key] = None
        return self._by_layout[key]

    def _create(self, channel: Channel) -> _Checked:
        if channel.serialization != "cdr":
            raise InputError(f"it is serialized as {channel.serialization}")
        kind = message_class(channel.canonical_type)
        installed = MessageType(Channel(channel.topic, channel.type, definition(channel.canonical_type), "ros2msg"))
        recorded = _recorded_layout(channel)
        if recorded and not same_layout(recorded, installed):
            raise InputError(f"it was recorded with other fields than the installed {channel.type} has")
        if (key := (channel.topic, channel.canonical_type)) not in self.by_topic:
            topic = self._prefix + absolute_topic(channel.topic)
            self.by_topic[key] = self._node.create_publisher(kind, topic, _profile(channel))
        return _Checked(self.by_topic[key], channel, installed, is_defined=recorded is not None)


def _recorded_layout(channel: Channel) -> MessageType | None:
    try:
        return MessageType(channel) if channel.definition else None
    except InputError:  # then each message is checked, as if there were no definition
        return None
