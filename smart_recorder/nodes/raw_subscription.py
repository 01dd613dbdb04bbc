"""A raw subscription that is drained in batches, at a fifth of the cost of an executor's callbacks.

This is the only module that uses rclpy's private interface.
test/nodes/test_raw_subscription.py holds it to that interface.
"""

import time
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from smart_recorder.recorder.arrivals import Taken

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError


class _NeverExecuted(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class RawSubscription:
    def __init__(self, node: Node, topic: str, kind: Any, *, reliability: int, durability: int, depth: int) -> None:
        self._node, self._kind, self._depth = node, kind, depth
        self._group = _NeverExecuted()
        self._received = 0
        qos = QoSProfile(
            depth=depth, reliability=ReliabilityPolicy(reliability), durability=DurabilityPolicy(durability)
        )

        def subscribe(**callbacks: Any) -> Any:
            events = SubscriptionEventCallbacks(use_default_callbacks=False, **callbacks)
            return node.create_subscription(
                kind, topic, lambda _: None, qos, callback_group=self._group, event_callbacks=events, raw=True
            )

        try:
            self._subscription = subscribe(message_lost=lambda _: None)
        except UnsupportedEventTypeError:
            self._subscription = subscribe()

    def take(self) -> list[Taken]:
        taken = []
        handle = self._subscription.handle
        with handle:
            for _ in range(self._depth):  # bounded, or one flooded topic would starve the others
                if (result := handle.take_message(self._kind, True)) is None:
                    break
                data, info = result
                received = info["received_timestamp"] or time.time_ns()
                # Fast DDS 3 dates a message that it had to repeat after those that waited behind it, which would
                # reorder them. So times fall only when the clock has stepped back.
                if received > self._received or self._received > time.time_ns():
                    self._received = received
                sequence = info.get("publication_sequence_number") or 0
                taken.append((data, self._received, info["source_timestamp"], sequence))
        return taken

    def take_lost(self) -> int:
        """How many messages DDS has reported lost since the last call."""
        lost = 0
        for handler in self._subscription.event_handlers:
            handler._ready_to_take_data = True
            lost += getattr(handler.take_data(), "total_count_change", 0)
        return lost

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
