"""Takes every message of one topic once, whatever QoS its publishers offer."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from smart_recorder.config.schema import is_bulky
from smart_recorder.core.model import BEST_EFFORT, RELIABLE, TRANSIENT_LOCAL, VOLATILE, Channel, Qos
from smart_recorder.core.units import FOREVER
from smart_recorder.nodes.subscriptions.receiver import Receiver
from smart_recorder.nodes.subscriptions.stand_in import resolve_type

_DEPTH, _BULKY_DEPTH = 2000, 40
_OVERLAP = 3.0  # a subscription that no publisher needs stays this long, until its successor has matched
_FIRST_DISCOVERY = 0.5  # publishers that are found this soon were probably there before us
_LONGEST_DISCOVERY = 10.0


class _QosClass(NamedTuple):
    reliability: int
    durability: int


def _class_of(offer: Qos) -> _QosClass:
    reliability = BEST_EFFORT if offer.reliability == BEST_EFFORT else RELIABLE
    return _QosClass(reliability, TRANSIENT_LOCAL if offer.durability == TRANSIENT_LOCAL else VOLATILE)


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


def type_hash_of(publisher: Any) -> str:
    """Empty if either side is older than Iron."""
    type_hash = str(getattr(publisher, "topic_type_hash", ""))
    return type_hash if type_hash.startswith("RIHS") else ""


class TopicSubscription:
    """It holds one subscription for each class of offer, since no single one gets the most from all publishers."""

    def __init__(self, receiver: Receiver, topic: str, publisher: Any) -> None:
        """It takes the type of this endpoint info. Raises ImportError if that would need the type's package."""
        type_name, type_hash = publisher.topic_type, type_hash_of(publisher)
        self._receiver = receiver
        resolved = resolve_type(type_name, type_hash, publisher.endpoint_gid)
        self._type_support, definition, self.why_undefined, self.clashes_with_installed = resolved
        self.channel = Channel(topic, type_name, definition, "ros2msg" if definition else "", type_hash)
        self.unpublished_since: float | None = None
        # For each subscription, since when no publisher has needed it.
        self._unneeded_since: dict[_QosClass, float | None] = {}
        self._known_gids: set[bytes] = set()
        receiver.set_channel(self.channel)

    @property
    def is_settled(self) -> bool:
        """Whether `follow` has nothing to do until the publishers change."""
        return self.unpublished_since is None and not any(self._unneeded_since.values())

    def define(self, definition: str) -> None:
        self.channel = replace(self.channel, definition=definition, definition_encoding="ros2msg")
        self._receiver.set_channel(self.channel)
        self.why_undefined = ""

    def follow(self, publishers: list[Any]) -> None:
        """Takes the endpoint infos of the topic's present publishers."""
        now = time.monotonic()
        self.unpublished_since = None if publishers else self.unpublished_since or now
        if not publishers:
            return
        offers = tuple(sorted(_offer(publisher.qos_profile) for publisher in publishers))
        if offers != self.channel.qos:
            self.channel = replace(self.channel, qos=offers)
            self._receiver.set_channel(self.channel)
        needed = set(map(_class_of, offers))
        for qos in sorted(needed):
            if qos not in self._unneeded_since:
                self._receiver.subscribe(self.channel.topic, self._type_support, depth=self._depth, **qos._asdict())
            self._unneeded_since[qos] = None
        for qos in self._unneeded_since.keys() - needed:
            since = self._unneeded_since[qos] = self._unneeded_since[qos] or now
            if now - since > _OVERLAP:
                self._unsubscribe(qos)

    def note_new_publishers(self, publishers: list[Any], listened_for: float) -> None:
        """Has the first messages of new publishers counted as lost, if they were sent before we matched."""
        gids = {bytes(publisher.endpoint_gid) for publisher in publishers}
        if listened_for > _FIRST_DISCOVERY:
            for gid in gids - self._known_gids:
                self._receiver.expect_start(self.channel.topic, gid, min(listened_for, _LONGEST_DISCOVERY))
        self._known_gids = gids

    def close(self) -> None:
        for qos in list(self._unneeded_since):
            self._unsubscribe(qos)
        self._receiver.forget(self.channel.topic)

    @property
    def _depth(self) -> int:
        return _BULKY_DEPTH if is_bulky(self.channel.type) and "Packet" not in self.channel.type else _DEPTH

    def _unsubscribe(self, qos: _QosClass) -> None:
        self._receiver.unsubscribe(self.channel.topic, **qos._asdict())
        del self._unneeded_since[qos]
