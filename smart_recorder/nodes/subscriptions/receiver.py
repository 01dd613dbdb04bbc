"""Raw subscriptions that are drained in batches by the native loop in native/, with no GIL held."""

import struct
import time
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node

from smart_recorder import _receiver  # after rclpy, which loads the libraries it needs
from smart_recorder.core.batch import EMPTY, ROW, Batch
from smart_recorder.core.model import Channel
from smart_recorder.core.units import nanoseconds
from smart_recorder.recorder.arrivals import Intake, Shortfall

_SHORTFALL = struct.Struct("4q")


class Wake(NamedTuple):
    should_take: bool
    has_graph_changed: bool


class Receiver:
    """For one thread. Close it before its node is destroyed.

    A message's time is when it arrived. One that several subscriptions of a topic match is given once.
    """

    def __init__(self, node: Node) -> None:
        self._native = _receiver.open(node.handle.pointer)
        self._numbers: dict[str, int] = {}
        self._channels: dict[int, Channel] = {}
        self._count = 0

    def set_channel(self, channel: Channel) -> None:
        """Says what the topic's messages are to be labelled with from now on."""
        if channel.topic not in self._numbers:
            self._numbers[channel.topic], self._count = self._count, self._count + 1
        self._channels[self._numbers[channel.topic]] = channel

    def forget(self, topic: str) -> None:
        """For a topic that has no subscription left."""
        del self._channels[self._numbers.pop(topic)]

    def subscribe(self, topic: str, type_support: Any, *, reliability: int, durability: int, depth: int) -> None:
        """Raises RuntimeError if the middleware refuses."""
        key = _key(reliability, durability)
        _receiver.subscribe(
            self._native, self._numbers[topic], key, type_support, topic, reliability, durability, depth
        )

    def unsubscribe(self, topic: str, *, reliability: int, durability: int) -> None:
        _receiver.unsubscribe(self._native, self._numbers[topic], _key(reliability, durability))

    def expect_start(self, topic: str, publisher_gid: bytes, within: float) -> None:
        """Counts what a publisher sent before we matched as lost, if it started `within` the last seconds."""
        earliest = time.time_ns() - nanoseconds(within)
        _receiver.expect_start(self._native, self._numbers[topic], publisher_gid, earliest)

    def set_heartbeat(self, topic: str, is_heartbeat: bool) -> None:
        """A heartbeat does not end a wait for any message. This holds for the topic's present subscriptions."""
        _receiver.set_heartbeat(self._native, self._numbers[topic], is_heartbeat)

    def wait(self, seconds: float, *, for_any_message: bool = False, for_graph: bool = False) -> Wake:
        """It also returns early once a subscription's history is a quarter full."""
        return Wake(*_receiver.wait(self._native, nanoseconds(seconds), for_any_message, for_graph))

    def take(self) -> Intake:
        """Each topic's messages are in order, but the topics are not merged."""
        blocks, table, lost, held_back = _receiver.take(self._native)
        batch = EMPTY
        if table:
            rows = np.frombuffer(table, ROW).copy()
            numbers, rows["channel"] = np.unique(rows["channel"], return_inverse=True)
            batch = Batch([self._channels[number] for number in numbers.tolist()], blocks, rows)
        return Intake(batch, self._shortfalls(lost), self._shortfalls(held_back))

    def close(self) -> None:
        _receiver.close(self._native)

    def _shortfalls(self, table: bytes) -> list[Shortfall]:
        return [Shortfall(self._channels[number].topic, *rest) for number, *rest in _SHORTFALL.iter_unpack(table)]


def _key(reliability: int, durability: int) -> int:
    return reliability << 8 | durability


def type_support(kind: Any) -> Any:
    """Loads the C type support of a generated message class."""
    type(kind).__import_type_support__()
    return type(kind)._TYPE_SUPPORT


def receiver_of(node: Node, topic: str, kind: Any, **qos: int) -> Receiver:
    """One with a single subscription, whose type and QoS are known."""
    receiver = Receiver(node)
    receiver.set_channel(Channel(topic, kind.__name__))
    try:
        receiver.subscribe(topic, type_support(kind), **qos)
    except RuntimeError:
        receiver.close()
        raise
    return receiver
