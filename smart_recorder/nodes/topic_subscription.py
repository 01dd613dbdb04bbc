"""Takes every message of one topic once, whatever QoS its publishers offer."""

import time
from dataclasses import replace
from typing import Any

from rclpy.node import Node

from smart_recorder.config.schema import is_bulky
from smart_recorder.core.model import BEST_EFFORT, RELIABLE, TRANSIENT_LOCAL, VOLATILE, Channel, Message, Qos
from smart_recorder.core.units import FOREVER
from smart_recorder.nodes.definitions import definition, message_class
from smart_recorder.nodes.raw_subscription import RawSubscription
from smart_recorder.recorder.arrivals import Duplicates, SequenceGaps

_DEPTH, BULKY_DEPTH = 2000, 40
_OVERLAP = 3.0  # a subscription that no publisher needs stays this long, until its successor has matched


def _offer(profile: Any) -> Qos:
    return Qos(
        history=int(profile.history),
        depth=profile.depth,
        reliability=int(profile.reliability),
        durability=int(profile.durability),
        deadline=min(FOREVER, profile.deadline.nanoseconds),
        lifespan=min(FOREVER, profile.lifespan.nanoseconds),
        liveliness=int(profile.liveliness),
        lease_duration=min(FOREVER, profile.liveliness_lease_duration.nanoseconds),
        avoid_ros_namespace_conventions=profile.avoid_ros_namespace_conventions,
    )


class TopicSubscription:
    """It holds one subscription for each class of offer, since no single one gets the most from all publishers."""

    def __init__(self, node: Node, topic: str, type_name: str) -> None:
        """Raises ImportError if the type is not installed."""
        self._node, self._kind = node, message_class(type_name)
        self.channel = Channel(topic, type_name, definition(type_name), "ros2msg")
        self.published_at = time.monotonic()
        self.lost = 0
        self._by_qos: dict[tuple[int, int], RawSubscription] = {}
        self._needed_at: dict[tuple[int, int], float] = {}
        self._publishers: list[list[int]] = []
        self._duplicates = Duplicates()
        self._gaps = SequenceGaps()
        self._left_over: list[Message] = []

    @property
    def suspects_loss(self) -> bool:
        return self._gaps.missing > 0

    def follow(self, publishers: list[Any]) -> None:
        """Takes the endpoint infos of the topic's present publishers."""
        now = time.monotonic()
        identities = sorted(list(publisher.endpoint_gid) for publisher in publishers)
        self._count_losses(identities)
        if not publishers:
            return
        self.published_at = now
        offers = tuple(sorted(_offer(publisher.qos_profile) for publisher in publishers))
        if offers != self.channel.qos:
            type_hash = str(getattr(publishers[0], "topic_type_hash", ""))
            self.channel = replace(
                self.channel, qos=offers, type_hash=type_hash if type_hash.startswith("RIHS") else ""
            )
        for offer in offers:
            reliability = BEST_EFFORT if offer.reliability == BEST_EFFORT else RELIABLE
            durability = TRANSIENT_LOCAL if offer.durability == TRANSIENT_LOCAL else VOLATILE
            self._needed_at[reliability, durability] = now
            if (reliability, durability) not in self._by_qos:
                depth = BULKY_DEPTH if is_bulky(self.channel.type) and "Packet" not in self.channel.type else _DEPTH
                self._by_qos[reliability, durability] = RawSubscription(
                    self._node,
                    self.channel.topic,
                    self._kind,
                    reliability=reliability,
                    durability=durability,
                    depth=depth,
                )
        for key in [key for key in self._by_qos if now - self._needed_at[key] > _OVERLAP]:
            self._left_over = self.take()
            self._by_qos.pop(key).close()

    def take(self) -> list[Message]:
        channel, messages, self._left_over = self.channel, self._left_over, []
        for subscription in self._by_qos.values():
            if taken := subscription.take():
                taken = self._duplicates.drop(taken, keep_long=channel.latched_publishers > 0)
                self._gaps.add([sequence for _, _, _, sequence in taken])
                messages += [Message(channel, received, data, source) for data, received, source, _ in taken]
        return messages

    def close(self) -> None:
        for subscription in self._by_qos.values():
            subscription.close()

    def _count_losses(self, publishers: list[list[int]]) -> None:
        """Gaps in the sequence also show what overflowed our own history, but prove loss only for a lone publisher."""
        reported = max((subscription.take_lost() for subscription in self._by_qos.values()), default=0)
        missing = self._gaps.take_missing()
        if publishers == self._publishers or not publishers:
            is_lone = len(self._publishers) == len(self._by_qos) == 1 and self._gaps.has_numbers
            self.lost += missing if is_lone else reported
        if publishers != self._publishers or len(publishers) != 1 or len(self._by_qos) != 1:
            self._gaps.restart()
        self._publishers = publishers
