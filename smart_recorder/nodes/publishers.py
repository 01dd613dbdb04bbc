"""Publishes recorded bytes as their original topics."""

import logging
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from smart_recorder.config.schema import is_bulky
from smart_recorder.core.model import BEST_EFFORT, Channel
from smart_recorder.core.topics import absolute_topic
from smart_recorder.nodes.definitions import message_class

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


class Publishers:
    def __init__(self, node: Node, prefix: str = "") -> None:
        self._node, self._prefix = node, prefix
        self.by_topic: dict[tuple[str, str], Any] = {}

    def publisher(self, channel: Channel) -> Any:
        """None, after one warning, for a topic that cannot be published here."""
        key = channel.topic, channel.type
        if key not in self.by_topic:
            try:
                if channel.serialization != "cdr":
                    raise ImportError(f"it is serialized as {channel.serialization}")
                topic = self._prefix + absolute_topic(channel.topic)
                self.by_topic[key] = self._node.create_publisher(message_class(channel.type), topic, _profile(channel))
            except Exception as error:  # also an invalid name, or a second type on the topic
                log.warning("%s is left out: %s", channel.topic, str(error).partition("\n")[0])
                self.by_topic[key] = None
        return self.by_topic[key]
